#pragma once

#include <dlfcn.h>

#include <string>

#include "core/error.h"

namespace lgpu::kit {

// Loads a shared library, for as long as the process lasts, and finds a function in it.
template <class Function>
Function* load_function(const std::string& library, const char* name) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = handle == nullptr ? nullptr : dlsym(handle, name);
  if (address == nullptr) throw Error(dlerror());
  return reinterpret_cast<Function*>(address);
}

}  // namespace lgpu::kit
