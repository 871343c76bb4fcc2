// The allocations of real programs, recorded during the run and replayed in each heap.
#include <malloc.h>

#include <fstream>
#include <span>

#include "harness/scratch.hpp"
#include "peers/boost.hpp"
#include "peers/private_heap.hpp"
#include "peers/sbh.hpp"
#include "rows/churn.hpp"
#include "rows/footprint.hpp"
#include "rows/rows.hpp"
#include "trace/trace.hpp"

namespace
{

Command compiler()
{
    const std::string source = Scratch::file();
    std::ofstream(source) << "#include <iostream>\n#include <map>\n#include <string>\n"
                             "int main() {\n"
                             "    std::map<std::string, int> counts;\n"
                             "    for (std::string word; std::cin >> word;) counts[word]++;\n"
                             "    for (auto &[word, n] : counts) std::cout << word << n;\n"
                             "}\n";
    return {"g++", "-O2", "-S", "-o", "-", "-x", "c++", source};
}

// Python's own small-object allocator is switched off, so that every object is seen.
Command interpreter()
{
    return {"PYTHONMALLOC=malloc", BENCH_PYTHON, "-c",
            "import argparse, ast, inspect, json, typing\n"
            "trees = [ast.parse(inspect.getsource(module)) for module in (argparse, typing)]\n"
            "json.loads(json.dumps([ast.unparse(tree).split() for tree in trees]))\n"};
}

Command sort()
{
    const std::string input = Scratch::file();
    std::ofstream lines(input);
    Random random;
    for (int i = 0; i < 300'000; i++)
        lines << random.below(GiB) << '\n';
    return {"sort", "--parallel=1", input};
}

template <class Heap, class Use>
void replay(Heap &heap, std::span<const Trace::Step> steps, std::vector<Slot> &slots, Use use)
{
    for (const auto [index, size] : steps) {
        Slot &slot = slots[index];
        if (size == 0) {
            heap.free(slot.block, slot.size);
        } else {
            slot.block =
                slot.size == 0 ? heap.allocate(size) : heap.reallocate(slot.block, slot.size, size);
            use(slot.block, size);
        }
        slot.size = size;
    }
}

template <class Heap> Sample speed(const Trace &trace)
{
    std::vector<Slot> slots(trace.slot_count);
    Solo<Heap> solo;
    const auto pass = [&] {
        const auto use = [](void *block, size_t) { touch(block); };
        return per(time_of([&] { replay(solo.heap, trace.steps, slots, use); }),
                   trace.steps.size());
    };
    Sample sample{pass()};
    return sample.with("second pass", pass())
        .with("calls", static_cast<double>(trace.steps.size()));
}

template <class Heap> Sample memory(const Trace &trace)
{
    std::vector<Slot> slots(trace.slot_count);
    malloc_trim(0); // or glibc would start with free pages that are not counted
    Weighed<Heap> weighed;
    replay(weighed.heap, std::span(trace.steps).first(trace.steps_to_peak), slots,
           [](void *block, size_t size) { std::memset(block, 1, size); });
    return Sample{per(weighed.bytes(), trace.peak_bytes)}.with(
        "live MiB", per(static_cast<double>(trace.peak_bytes), MiB));
}

void add_program(Rows &rows, const std::string &name, const std::string &title,
                 Command (*prepare)())
{
    rows.push_back({.name = "replay-" + name,
                    .title = "Replay of " + title + " in a new heap; time for a call",
                    .contenders = each<Sbh, Boost, Glibc, Mimalloc>(
                        [=]<class H>() { return speed<H>(Trace(name, prepare)); }),
                    .targets = {{Target::FASTER, 1, {"boost"}}},
                    .rounds = 3});
    rows.push_back({.name = "replay-" + name + "-memory",
                    .title = "Replay of " + title + "; memory per live byte at its peak",
                    .unit = "B",
                    .contenders = each<Sbh, Boost, Glibc, Mimalloc>(
                        [=]<class H>() { return memory<H>(Trace(name, prepare)); }),
                    .rounds = 1});
}

} // namespace

Rows replay_rows()
{
    Rows rows;
    add_program(rows, "compiler", "g++", compiler);
    add_program(rows, "python", "Python", interpreter);
    add_program(rows, "sort", "sort", sort);
    return rows;
}
