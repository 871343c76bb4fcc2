// Results as text for people and as JSON for update_page.py.
#pragma once

#include "harness/runner.hpp"

void print_result(const Result &result);
void print_summary(const std::vector<Result> &results);

// `python_results` is the JSON file that python_bench.py wrote, or empty if it was not run.
void write_json(const std::string &path, const std::vector<Result> &results,
                const std::string &python_results);
