#include "trace/trace.hpp"

#include <filesystem>
#include <fstream>
#include <map>

#include "harness/scratch.hpp"
#include "trace/event.h"

namespace fs = std::filesystem;

namespace
{

// Replaces addresses with slots, reusing those that were freed.
class Translator
{
  public:
    void add(const trace_event &event)
    {
        // Blocks from before the recording, or from aligned calls, are unknown.
        const auto freed = live.extract(event.freed);
        if (event.allocated != 0) {
            const size_t slot = freed ? freed.mapped() : take_slot();
            live[event.allocated] = slot;
            steps.push_back({slot, std::max<size_t>(event.size, 1)});
        } else if (freed) {
            spare.push_back(freed.mapped());
            steps.push_back({freed.mapped(), 0});
        }
    }

    std::vector<Trace::Step> finish()
    {
        while (!live.empty())
            add({live.begin()->first, 0, 0});
        return std::move(steps);
    }

  private:
    size_t take_slot()
    {
        if (spare.empty())
            return slot_count++;
        const size_t slot = spare.back();
        spare.pop_back();
        return slot;
    }

    std::map<uint64_t, size_t> live;
    std::vector<size_t> spare;
    std::vector<Trace::Step> steps;
    size_t slot_count = 0;
};

std::vector<Trace::Step> translate(const fs::path &recording)
{
    std::ifstream file(recording, std::ios::binary);
    Translator translator;
    trace_event event{};
    while (file.read(reinterpret_cast<char *>(&event), sizeof event) &&
           (event.freed != 0 || event.allocated != 0))
        translator.add(event);
    return translator.finish();
}

void record(Command command, const std::string &path)
{
    const std::string directory = Scratch::file();
    fs::create_directory(directory);
    command.insert(command.begin(),
                   {"env", "LD_PRELOAD=" BENCH_RECORDER, TRACE_DIRECTORY_VARIABLE "=" + directory});
    run_command(command);
    std::vector<Trace::Step> longest;
    for (const auto &recording : fs::directory_iterator(directory))
        if (auto steps = translate(recording); steps.size() > longest.size())
            longest = std::move(steps);
    if (longest.empty())
        throw std::runtime_error("no allocation was recorded");
    std::ofstream(path, std::ios::binary)
        .write(reinterpret_cast<const char *>(longest.data()),
               static_cast<std::streamsize>(longest.size() * sizeof(Trace::Step)));
}

} // namespace

Trace::Trace(const std::string &name, const std::function<Command()> &prepare)
{
    // In a child, so that the translation leaves this process's heap as it was.
    const std::string path = Scratch::kept(name);
    if (!fs::exists(path))
        Child([&] { record(prepare(), path); }).join();
    steps.resize(fs::file_size(path) / sizeof(Step));
    std::ifstream(path, std::ios::binary)
        .read(reinterpret_cast<char *>(steps.data()),
              static_cast<std::streamsize>(steps.size() * sizeof(Step)));

    std::vector<size_t> sizes(steps.size());
    size_t bytes = 0;
    for (size_t i = 0; i < steps.size(); i++) {
        const auto [slot, size] = steps[i];
        bytes += size - sizes.at(slot);
        sizes[slot] = size;
        slot_count = std::max(slot_count, slot + 1);
        if (bytes > peak_bytes) {
            peak_bytes = bytes;
            steps_to_peak = i + 1;
        }
    }
}
