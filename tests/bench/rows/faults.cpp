// What a death or a long job in the daemon costs everybody else.
#include "peers/sbh.hpp"
#include "rows/bystander.hpp"
#include "rows/churn.hpp"
#include "rows/rows.hpp"

namespace
{

// From the kill until another client finds that none of the blocks is live.
Sample reclaim_time()
{
    Solo<Sbh> observer;
    sbh_arena *arena = observer.heap.arena;
    const Shared<std::array<uint64_t, 1000>> offsets;
    const Holder<Sbh> victim(observer.place, [&](Sbh &heap) {
        Random random;
        for (uint64_t &offset : *offsets)
            offset = sbh_offset(heap.arena, Small::make(heap, random).block);
    });
    const auto is_live = [=](uint64_t offset) {
        return sbh_size(arena, sbh_pointer(arena, offset)) >= 0;
    };
    checked(std::all_of(offsets->begin(), offsets->end(), is_live));
    const double start = now();
    victim.kill();
    for (const uint64_t offset : *offsets)
        while (is_live(offset))
            usleep(50);
    return {(now() - start) / MILLISECOND};
}

// The longest that a client of another arena waits for a request while `disturb` runs.
Sample longest_wait(const std::function<void()> &disturb)
{
    const Sbh::Place other;
    Bystander bystander([&](Bystander &self) {
        Sbh heap(other);
        self.repeat([&] { heap.ask_daemon(); });
    });
    disturb();
    return {bystander.longest_step() / MILLISECOND};
}

void await_return()
{
    if (!holds_within(10 * SECOND, [] { return Sbh::Place::shared_bytes() < 32 * MiB; }))
        throw std::runtime_error("the memory did not go back to the system");
}

void *allocate_resident(Sbh &heap, size_t size)
{
    char *block = static_cast<char *>(heap.allocate(size));
    for (size_t at = 0; at < size; at += 4 * KiB)
        touch(block + at);
    return block;
}

Sample wait_behind_free()
{
    Solo<Sbh> solo;
    void *block = allocate_resident(solo.heap, 4 * GiB);
    return longest_wait([&] {
        solo.heap.free(block);
        await_return();
    });
}

void hold_a_million(Sbh &heap)
{
    const Churn<Sbh> held(heap, 1'000'000);
}

Sample wait_behind_death()
{
    const Solo<Sbh> survivor;
    const Holder<Sbh> victim(survivor.place, hold_a_million);
    return longest_wait([&] {
        victim.kill();
        await_return();
    });
}

Sample wait_behind_check()
{
    const Sbh::Place place;
    const Holder<Sbh> holder(place, hold_a_million);
    return longest_wait([&] { run_command(sbhctl({"check", place.arena})); });
}

Row wait_row(const std::string &name, const std::string &cause, Sample (*run)())
{
    return {.name = name,
            .title = "Another client's longest wait behind " + cause,
            .unit = "ms",
            .contenders = {{"sbh", run}},
            .targets = {{Target::AT_MOST, 5}},
            .rounds = 3};
}

} // namespace

Rows fault_rows()
{
    return {
        {.name = "reclaim",
         .title = "A killed client's 1,000 blocks are back in",
         .unit = "ms",
         .contenders = {{"sbh", reclaim_time}},
         .targets = {{Target::AT_MOST, 20}}},
        wait_row("wait-free", "a 4 GiB free", wait_behind_free),
        wait_row("wait-death", "a death with a million blocks", wait_behind_death),
        wait_row("wait-check", "`sbhctl check` of a million blocks", wait_behind_check),
    };
}
