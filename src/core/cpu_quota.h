#pragma once

#include <optional>
#include <string>

namespace lgpu {

// The cores' worth of time, rounded up, that the process's control group and those above it allow, if they
// set a limit. `memberships` and `mount` are the kernel's files, unless a test has its own.
std::optional<long> cpu_quota(const std::string& memberships = "/proc/self/cgroup",
                              const std::string& mount = "/sys/fs/cgroup");

}  // namespace lgpu
