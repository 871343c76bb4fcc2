#include "harness/scratch.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "harness/process.hpp"

namespace fs = std::filesystem;

namespace
{
char directory[] = "/dev/shm/sbh-bench.XXXXXX";
}

Scratch::Scratch()
{
    require(mkdtemp(directory) != nullptr, directory);
}

Scratch::~Scratch()
{
    std::error_code ignored;
    fs::remove_all(directory, ignored);
}

std::string Scratch::kept(const std::string &name)
{
    return fs::path(directory) / name;
}

std::string Scratch::shm_name()
{
    return fs::path(file()).filename();
}

std::string Scratch::file()
{
    static int serial;
    return std::string(directory) + "-" + std::to_string(getpid()) + "-" + std::to_string(serial++);
}

void Scratch::sweep()
{
    std::error_code gone_meanwhile;
    for (const auto &entry : fs::directory_iterator(fs::path(directory).parent_path()))
        if (entry.path().string().starts_with(std::string(directory) + "-"))
            fs::remove_all(entry, gone_meanwhile);
}

std::string read_file(const std::string &path)
{
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}
