// Runs a row's contenders in turn, round after round, and judges its targets.
#pragma once

#include <csignal>
#include <map>
#include <optional>

#include "harness/row.hpp"

struct Figures {
    std::string contender;
    std::vector<double> values{}; // one for each round; empty after a failure
    std::map<std::string, std::vector<double>> details{};
    std::string failure{};
};

struct Verdict {
    Target target;
    std::string peer{};               // the best of the target's peers
    std::optional<double> achieved{}; // unset if a contender has no figure
    bool met = false;
};

struct Result {
    Row row;
    std::vector<Figures> figures{};
    std::vector<Verdict> verdicts{};
};

// Set by a signal handler to end the run after cleaning up.
extern volatile std::sig_atomic_t interrupted;

Result run_row(const Row &row);
