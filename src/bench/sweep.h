// The `bench` command.
#pragma once

#include "bench/planted.h"
#include "bench/sheet.h"
#include "bench/timing.h"

namespace rankcheck {

// Collective, with the same result on every rank.
ExitCode run_bench(Control& control, BenchOptions options);

// For what ends the job before the sweep has its folder. It needs only the command and `out`.
void report_before_the_sweep(const BenchOptions& options, const Incident& incident);

// What a sweep works with.
struct Bench {
    Control& control;
    Machine& machine;
    const BenchOptions& options;
    PlantedFault& fault;
    Sheet* sheet;  // null but on rank 0

    // Collective. Of every rank, for a record that can travel as its bytes; empty but on rank 0.
    template <class Record>
    std::vector<Record> gather(const Record& own) const {
        static_assert(std::is_trivially_copyable_v<Record>);
        std::vector<Record> all;
        for (const std::string& bytes : control.gather({reinterpret_cast<const char*>(&own), sizeof own})) {
            std::memcpy(static_cast<void*>(&all.emplace_back()), bytes.data(), sizeof own);
        }
        return all;
    }

    // Collective: rank 0 writes, and all hear of a failure.
    void record(const std::function<void(Sheet&)>& write) const {
        control.together([&] {
            if (sheet != nullptr) write(*sheet);
        });
    }

    // Collective. Ends the sweep after SIGUSR1, or else names the next row for the watchdog.
    void begin_row(const std::string& name) const;
};

void sweep_collective(const Bench& bench);
void sweep_pairs(const Bench& bench);

// Refuses what is wrong with an operator's keys or sizes.
void check_operator_sweep(const BenchOptions& options, Machine& machine, Control& control);
void sweep_operator(const Bench& bench);

}  // namespace rankcheck
