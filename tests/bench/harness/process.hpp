// Child processes, memory shared with them, and what the kernel says about them.
#pragma once

#include <pthread.h>
#include <sys/mman.h>
#include <sys/types.h>

#include <csignal>
#include <functional>
#include <new>
#include <string>
#include <vector>

// Throws, with errno's text, unless the call succeeded.
void require(bool succeeded, const char *call);

void *map_shared(size_t size);

// An object that forked children share with their parent.
template <class T> class Shared
{
  public:
    Shared() : object(new (map_shared(sizeof(T))) T())
    {
    }
    Shared(const Shared &) = delete;
    ~Shared()
    {
        munmap(object, sizeof(T));
    }
    T *operator->() const
    {
        return object;
    }
    T &operator*() const
    {
        return *object;
    }

  private:
    T *object;
};

// A forked child. It is ended by `stop_signal` when this object or the parent goes away.
class Child
{
  public:
    explicit Child(const std::function<void()> &body, int stop_signal = SIGKILL);
    Child(const Child &) = delete;
    ~Child();

    pid_t pid() const
    {
        return id;
    }
    bool ends_within(int timeout_ms) const;
    void join(); // throws the first failure among the descendants, if the child failed
    void stop();

  private:
    pid_t id;
    int stop_signal;
};

// Forgets earlier failures. The first call must come before the first fork.
void reset_failure();

using Command = std::vector<std::string>;

// Replaces this process. Standard output goes to the file `output`, unless that is empty.
[[noreturn]] void execute(const Command &command, const std::string &output = "/dev/null");
void run_command(const Command &command, const std::string &output = "/dev/null");

// Makes `count` processes wait for each other. Keep it in a Shared.
class Barrier
{
  public:
    void expect(size_t count);
    void wait();

  private:
    pthread_barrier_t barrier{};
};

// Runs body(0) to body(count - 1), each in a process of its own, until all end or one fails.
void run_processes(size_t count, const std::function<void(size_t)> &body);

size_t cpu_count();
void pin_to_cpu(size_t index, pid_t pid = 0);

double cpu_time_ns(pid_t pid);
double status_bytes(pid_t pid, const std::string &field); // a line of /proc/PID/status
double memfd_bytes(pid_t pid);                            // pages in the memfds that it has open
