// Workloads of two processes, each on a core of its own.
#pragma once

#include <stdexcept>

#include "harness/process.hpp"
#include "harness/timing.hpp"
#include "peers/peers.hpp"
#include "rows/ring.hpp"

// The leader returns the sample. Both get a barrier, to meet at once they are set up.
template <class Leader, class Follower> Sample duet(Leader leader, Follower follower)
{
    const Shared<Sample> sample;
    const Shared<Barrier> barrier;
    barrier->expect(2);
    run_processes(2, [&](size_t index) {
        pin_to_cpu(index);
        if (index == 0)
            *sample = leader(*barrier);
        else
            follower(*barrier);
    });
    return *sample;
}

inline void expect_word(uint64_t received, uint64_t expected)
{
    if (received != expected) [[unlikely]]
        throw std::runtime_error("a message was lost, repeated or damaged");
}

// Takes each handle from the ring, checks its block's serial number, and disposes of it.
template <class Heap, class Dispose> void drain(Heap &heap, Ring &ring, Dispose dispose)
{
    for (uint64_t serial = 0, handle = 0; (handle = ring.pop()) != Ring::END; serial++) {
        void *block = heap.take(handle);
        expect_word(stamp_of(block), serial);
        dispose(heap, block);
    }
}

// Streams 64 B blocks through a ring of handles. `dispose` gets each one in the consumer.
template <class Heap, class Dispose> Sample stream_handles(Dispose dispose)
{
    const typename Heap::Place place{};
    const Shared<Ring> ring;
    const auto produce = [&](Barrier &barrier) {
        Heap heap(place);
        barrier.wait();
        uint64_t serial = 0;
        const Sample sample =
            steady_with_tails([&] { ring->push(heap.give(stamp(heap.allocate(64), serial++))); });
        ring->push(Ring::END);
        return sample;
    };
    return duet(produce, [&](Barrier &barrier) {
        Heap heap(place);
        barrier.wait();
        drain(heap, *ring, dispose);
    });
}

constexpr uint64_t LAST_MESSAGE = UINT64_MAX;

// Both lanes of a link, as one of the two processes sees them.
template <class Link> struct Ends {
    Ends(const typename Link::Place &place, size_t side) : out(place, side), in(place, 1 - side)
    {
    }
    typename Link::Sender out;
    typename Link::Receiver in;
};

// Round trips to a process that answers each message with a new one.
template <class Link, class Receive> Sample ping_pong(size_t size, Receive receive)
{
    const typename Link::Place place(size);
    const auto ping = [&](Barrier &barrier) {
        Ends<Link> ends(place, 0);
        barrier.wait();
        uint64_t serial = 0;
        const Sample sample = steady_with_tails([&] {
            ends.out.send(++serial);
            expect_word(receive(ends.in), serial);
        });
        ends.out.send(LAST_MESSAGE);
        barrier.wait();
        return sample;
    };
    return duet(ping, [&](Barrier &barrier) {
        Ends<Link> ends(place, 1);
        barrier.wait();
        for (uint64_t word = 0; (word = receive(ends.in)) != LAST_MESSAGE;)
            ends.out.send(word);
        barrier.wait();
    });
}
