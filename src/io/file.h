// Reading files, and writing them so that they appear whole or not at all.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace rankcheck {

// A small text file or pipe as UTF-8, without its byte-order mark. UTF-16 with a mark is converted.
std::string read_text(const std::string& path);

// Has `write` fill a file that others cannot see, syncs it, and names it `path`.
void write_whole(const std::string& path, const std::function<void(const std::string& temporary)>& write);
void write_text(const std::string& path, std::string_view text);

// Adds `rows` to the end in one write, after `header` if the file is new or empty, and syncs it. What could not be
// written in full is taken back.
void append_rows(const std::string& path, std::string_view header, std::string_view rows);

// Writes `path` only if it does not exist, even if another process tries at the same moment.
bool write_new_text(const std::string& path, std::string_view text);

// The hidden temporary files that a killed writer leaves on a file system without O_TMPFILE.
bool is_unfinished_file(const std::string& name);
void remove_unfinished_files(const std::string& folder);

void make_folders(const std::string& path);
bool is_folder(const std::string& path);
bool exists(const std::string& path);
std::string absolute_path(const std::string& path);

}  // namespace rankcheck
