#pragma once

#include <stdexcept>

namespace lgpu {

// A failure whose message is meant for the user as it stands.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// std::bad_alloc with a message.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// A failure of the GPU or its software: the same job can still succeed on the CPU.
class DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace lgpu
