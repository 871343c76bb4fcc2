// A Unix socket of the kind that sbhd listens on, copying each message.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <vector>

#include "harness/process.hpp"
#include "peers/peers.hpp"

struct UnixSocket {
    static constexpr const char *name = "socket";

    // One connection: each lane is one of its directions.
    struct Place {
        explicit Place(size_t message_size) : size(message_size)
        {
            require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0, "socketpair");
        }
        size_t size;
        std::array<int, 2> ends{};
    };

    struct Sender {
        Sender(const Place &place, size_t lane) : socket(place.ends.at(lane)), buffer(place.size)
        {
        }
        void send(uint64_t word)
        {
            require(::send(socket, stamp(buffer.data(), word), buffer.size(), 0) > 0, "send");
        }
        int socket;
        std::vector<char> buffer;
    };

    struct Receiver : Sender {
        Receiver(const Place &place, size_t lane) : Sender(place, 1 - lane)
        {
        }
        uint64_t receive()
        {
            require(recv(socket, buffer.data(), buffer.size(), 0) > 0, "recv");
            return stamp_of(buffer.data());
        }
    };
};
