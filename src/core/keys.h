// Checked reading of a table of keys. Every error message says where the key was written.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/dtype.h"
#include "core/error.h"
#include "core/text.h"
#include "core/value.h"

namespace rankcheck {

// A key is unknown, or its value is of the wrong kind or not among its choices. No other key or file could excuse that.
class InvalidKey : public Error {
  public:
    explicit InvalidKey(const std::string& message) : Error(ExitCode::BadInput, message) {}
};

class Keys {
  public:
    // No count or length may be larger, so that a product of two stays inside int64_t.
    static constexpr int64_t kLargest = (int64_t{1} << 31) - 1;

    // `subject` begins each error message, as in "case 'prefill'".
    Keys(Value table, std::string subject);

    bool has(std::string_view key) const { return table_.find(key) != nullptr; }
    void refuse_unknown(const Names& known, std::string_view what = "key") const;

    // Each of these gives `fallback` where the key is absent, and notes its answer in resolved().
    bool flag(std::string_view key, bool fallback);
    int64_t integer(std::string_view key, int64_t fallback, int64_t least, int64_t most = kLargest);
    double real(std::string_view key, double fallback);  // never NaN
    size_t choice(std::string_view key, const Names& choices, size_t fallback = 0);
    // Falls back to the first choice. `names` spell them, if their own names will not do.
    DType dtype(std::string_view key, const std::vector<DType>& choices, Names names = {});
    std::optional<std::vector<int64_t>> integers(std::string_view key, int64_t least);
    std::vector<Value> list(std::string_view key, Value::Kind item_kind);

    // The value of a text key in lower case, or "" if the key is absent or not text.
    std::string word(std::string_view key) const;

    // Gives an absent key this value, as if it had been written.
    void assume(std::string_view key, Value value) {
        value.origin = table_.origin;
        if (!has(key)) table_.set(key, std::move(value));
    }

    // Adds a value to resolved() that no key gave, such as the shape of a file.
    void note(std::string_view key, Value value) { resolved_.set(key, std::move(value)); }

    // Every key that was read, defaults included.
    const Value& resolved() const { return resolved_; }
    const std::string& subject() const { return subject_; }

    template <class... Args>
    [[noreturn]] void fail(std::string_view key, fmt::format_string<Args...> format, Args&&... args) const {
        complain(key, fmt::format(format, std::forward<Args>(args)...));
    }

  private:
    [[noreturn]] void complain(std::string_view key, const std::string& message) const;
    std::string located(std::string_view key, const std::string& message) const;
    const Value* typed(std::string_view key, Value::Kind kind, std::string_view expected) const;

    Value table_;
    std::string subject_;
    Value resolved_;
};

}  // namespace rankcheck
