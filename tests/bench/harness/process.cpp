#include "harness/process.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <list>
#include <set>
#include <system_error>
#include <utility>

namespace
{

// Failures cascade, so only the first one in a tree of processes is worth telling.
struct Failure {
    std::atomic<bool> taken;
    std::array<char, 256> text;
};

Failure &first_failure()
{
    static Shared<Failure> failure;
    return *failure;
}

void note_failure(const std::string &text)
{
    Failure &failure = first_failure();
    if (!failure.taken.exchange(true))
        std::snprintf(failure.text.data(), failure.text.size(), "%s", text.c_str());
}

[[noreturn]] void be_child(const std::function<void()> &body, int stop_signal)
{
    prctl(PR_SET_PDEATHSIG, stop_signal);
    std::signal(SIGINT, SIG_DFL);
    std::signal(SIGTERM, SIG_DFL);
    try {
        body();
    } catch (const std::exception &error) {
        note_failure(error.what());
        std::exit(EXIT_FAILURE);
    }
    std::exit(EXIT_SUCCESS); // not _exit: iceoryx signs off from a static destructor
}

// The affinity that the benchmark was started with.
const cpu_set_t allowed_cpus = []() noexcept {
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    return cpus;
}();

} // namespace

void require(bool succeeded, const char *call)
{
    if (!succeeded)
        throw std::system_error(errno, std::generic_category(), call);
}

void *map_shared(size_t size)
{
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "mmap");
    return memory;
}

void reset_failure()
{
    first_failure().taken = false;
}

Child::Child(const std::function<void()> &body, int signal) : stop_signal(signal)
{
    std::fflush(nullptr);
    id = fork();
    require(id >= 0, "fork");
    if (id == 0)
        be_child(body, signal);
}

Child::~Child()
{
    stop();
}

bool Child::ends_within(int timeout_ms) const
{
    pollfd ended{static_cast<int>(syscall(SYS_pidfd_open, id, 0)), POLLIN, 0};
    require(ended.fd >= 0, "pidfd_open");
    const int ready = poll(&ended, 1, timeout_ms);
    close(ended.fd);
    return ready > 0;
}

void Child::join()
{
    int status = 0;
    require(waitpid(id, &status, 0) == id, "waitpid");
    id = 0;
    if (status == 0)
        return;
    note_failure(WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                     : "exit status " + std::to_string(WEXITSTATUS(status)));
    throw std::runtime_error(first_failure().text.data());
}

void Child::stop()
{
    if (id == 0)
        return;
    kill(id, stop_signal);
    waitpid(std::exchange(id, 0), nullptr, 0);
}

void execute(const Command &command, const std::string &output)
{
    std::vector<char *> arguments;
    for (const std::string &argument : command)
        arguments.push_back(const_cast<char *>(argument.c_str()));
    arguments.push_back(nullptr);
    if (!output.empty())
        require(std::freopen(output.c_str(), "a", stdout) != nullptr, output.c_str());
    execvp(command.at(0).c_str(), arguments.data());
    throw std::system_error(errno, std::generic_category(), command[0]);
}

void run_command(const Command &command, const std::string &output)
{
    Child([&] { execute(command, output); }).join();
}

void Barrier::expect(size_t count)
{
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&barrier, &attributes, static_cast<unsigned>(count));
}

void Barrier::wait()
{
    pthread_barrier_wait(&barrier);
}

void run_processes(size_t count, const std::function<void(size_t)> &body)
{
    std::list<Child> children;
    for (size_t index = 0; index < count; index++)
        children.emplace_back([&] { body(index); });
    for (Child &child : children) {
        // A sibling's failure can leave this child waiting for ever.
        while (!child.ends_within(500))
            if (first_failure().taken)
                throw std::runtime_error("a worker failed");
        child.join();
    }
}

size_t cpu_count()
{
    return static_cast<size_t>(CPU_COUNT(&allowed_cpus));
}

void pin_to_cpu(size_t index, pid_t pid)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    for (size_t cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed_cpus) && seen++ == index % cpu_count())
            CPU_SET(cpu, &only);
    require(sched_setaffinity(pid, sizeof only, &only) == 0, "sched_setaffinity");
}

double cpu_time_ns(pid_t pid)
{
    clockid_t clock = 0;
    timespec time{};
    errno = clock_getcpuclockid(pid, &clock);
    require(errno == 0 && clock_gettime(clock, &time) == 0, "reading a process's CPU time");
    return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

double status_bytes(pid_t pid, const std::string &field)
{
    std::ifstream status("/proc/" + std::to_string(pid) + "/status");
    for (std::string line; std::getline(status, line);)
        if (line.starts_with(field + ":"))
            return std::stod(line.substr(field.size() + 1)) * 1024;
    throw std::runtime_error("no " + field + " in the status of process " + std::to_string(pid));
}

double memfd_bytes(pid_t pid)
{
    namespace fs = std::filesystem;
    std::set<ino_t> seen;
    double bytes = 0;
    for (const auto &entry : fs::directory_iterator("/proc/" + std::to_string(pid) + "/fd")) {
        std::error_code closed_meanwhile;
        struct stat file = {};
        if (fs::read_symlink(entry, closed_meanwhile).string().starts_with("/memfd:") &&
            stat(entry.path().c_str(), &file) == 0 && seen.insert(file.st_ino).second)
            bytes += static_cast<double>(file.st_blocks) * 512;
    }
    return bytes;
}
