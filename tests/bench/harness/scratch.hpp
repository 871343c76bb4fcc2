// The run's temporary files, all on tmpfs.
#pragma once

#include <string>

class Scratch
{
  public:
    Scratch();
    Scratch(const Scratch &) = delete;
    ~Scratch();

    // A file that lasts for the whole run.
    static std::string kept(const std::string &name);

    // A new name for a POSIX shared memory object, or the path of a new file. Both last until
    // sweep(), so a contender that is killed leaves nothing behind.
    static std::string shm_name();
    static std::string file();
    static void sweep();
};

std::string read_file(const std::string &path);
