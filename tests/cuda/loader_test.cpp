// The loader, through copies of the real program and library installed beside the simulated module.

#include <dlfcn.h>
#include <fmt/format.h>
#include <linear.h>

#include "device/gpu_module.h"
#include "simulator/simulator.h"
#include "support/catch.h"
#include "support/files.h"
#include "test_device.h"

namespace lgpu::test {
namespace {

const std::string kModule = "app/lib/liblinear-gpu-cuda.so";
const std::string kWithDriver = "LD_LIBRARY_PATH=$PWD/driver ";

void install(const Folder& folder) {
  folder.output_of(
      "mkdir -p app/bin app/lib driver elsewhere\n"
      "cp '" TRAIN_PROGRAM
      "' app/bin\n"
      "cp '" LINEAR_LIBRARY "' '" SIMULATED_MODULE
      "' app/lib\n"
      "cp '" SIMULATED_DRIVER "' driver");
  folder.write("data", "1 1:1 2:0.5\n-1 1:-1 3:2\n1 2:2\n-1 3:1\n");
}

TEST_CASE("loader: the program finds its module, through symlinks too") {
  const Folder folder;
  install(folder);
  const std::string weights = " -q -s 0 -e 1e-9 data && sed '1,/^w$/d' data.model | xargs printf '%.6f '";
  const std::string expected = folder.output_of("app/bin/train --device cpu" + weights);
  CHECK(folder.output_of(kWithDriver + "app/bin/train --device gpu" + weights) == expected);
  folder.output_of("ln -s ../app/bin/train elsewhere/fit");
  CHECK(folder.output_of(kWithDriver + "PATH=elsewhere:$PATH fit --device gpu" + weights) == expected);
}

TEST_CASE("loader: a module that is missing, damaged or foreign is an error") {
  const Folder folder;
  install(folder);
  const auto expect = [&](const std::string& damage, const char* cause) {
    folder.output_of(damage);
    const Outcome outcome = folder.run(kWithDriver + "app/bin/train --device gpu data");
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, Contains(cause) && Contains("--device cpu"));
    CHECK(!folder.names().contains("data.model"));
  };
  // Neither the working directory nor the library path is searched.
  expect("mkdir lib; cp " + kModule + " lib; cp " + kModule + " driver; mv " + kModule + " .", "is missing");
  expect("echo damaged > " + kModule, "does not load");
  expect("cp driver/libcuda.so.1 " + kModule, "another version");
}

TEST_CASE("loader: --devices lists each GPU, or says why there is none") {
  const Folder folder;
  install(folder);
  const auto listed = [&](const std::string& machine) {
    return folder.output_of(machine + " OMP_NUM_THREADS=3 app/bin/train --devices");
  };
  CHECK_THAT(listed(kWithDriver + "SIMULATED_CAPABILITIES='90 86'"),
             StartsWith("CPU: 3 threads, ") &&
                 Contains("GPU 0: Simulated GPU, 1.0 GiB, compute capability 9.0\n") && Contains("GPU 1: ") &&
                 Contains(kModule) && !Contains("No GPU"));
  CHECK_THAT(listed(kWithDriver + "SIMULATED_CAPABILITIES="),
             Contains("No GPU can be used") && Contains("sees no GPU"));
  CHECK_THAT(listed("CUDA_VISIBLE_DEVICES="), Contains("no NVIDIA driver") || Contains("sees no GPU"));
  folder.output_of("rm " + kModule);
  CHECK_THAT(listed(kWithDriver), Contains("(cannot be used)") && Contains("is missing"));
  CHECK_THAT(listed("CUDA_VISIBLE_DEVICES="), Contains("NVIDIA driver") && Contains("is missing"));
}

// The tree of a wheel in site/. Its modules are the simulated one, and need a stand-in for their CUDA's
// cuBLAS.
class Wheel : public Folder {
 public:
  Wheel() {
    install(*this);
    output_of(R"(mkdir -p env/lib/python3.11/site-packages; ln -s env/lib/python3.11/site-packages site
        mv app site/liblinear_gpu; cd site/liblinear_gpu/lib; rm liblinear-gpu-cuda.so
        cp )" STAND_INS "/liblinear-gpu-cuda1[23].so .");
  }

  // As a toolkit or conda has them, or with `pip`, as pip has them under that folder.
  void add_libraries(int cuda, const std::string& folder, bool pip) const {
    const std::string root = folder + (pip ? "/nvidia/" : "");
    for (const auto& [package, name] : {std::pair{"cublas", "libcublas"},
                                        {"cublas", "libcublasLt"},
                                        {"nvjitlink", "libnvJitLink"},
                                        {"cusparse", "libcusparse"}}) {
      const std::string place = !pip ? root : root + (cuda == 12 ? package : "cu13") + "/lib";
      const int version = name == std::string("libcusparse") ? 12 : cuda;
      // For the others, any library will do.
      const std::string original =
          name == std::string("libcublas") ? fmt::format(STAND_INS "/libcublas.so.{}", cuda) : LINEAR_LIBRARY;
      output_of(fmt::format("mkdir -p {0}; cp {1} {0}/{2}.so.{3}", place, original, name, version));
    }
  }

  // Checks that the GPU trains if and only if it is listed as usable.
  std::string devices(int driver, const std::string& gpus, const std::string& variables = "") const {
    // The system's real cuBLAS is tried too, and leaks when it is unloaded.
    const std::string train = fmt::format(
        "env -i ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0 {} SIMULATED_DRIVER_VERSION={} "
        "SIMULATED_CAPABILITIES='{}' {} site/liblinear_gpu/bin/train",
        kWithDriver, driver, gpus, variables);
    std::string listed = output_of(train + " --devices");
    const Outcome training = run(train + " --device gpu data");
    INFO(listed << training.err);
    CHECK((training.status == 0) == (listed.find("No GPU can be used") == std::string::npos));
    if (training.status == 0) CHECK_THAT(training.out, StartsWith("Device: gpu (GPU 0: Simulated GPU)\n"));
    return listed;
  }
};

TEST_CASE(
    "loader: of a wheel's modules, it takes the latest that suits the driver, the GPUs and the libraries") {
  const Wheel wheel;
  CHECK_THAT(wheel.devices(13000, "90"), Contains("were not found") && Contains("[cuda13]"));
  CHECK_THAT(wheel.devices(12040, "90"), Contains("were not found") && Contains("[cuda12]"));
  wheel.add_libraries(12, "site", true);
  CHECK_THAT(wheel.devices(13000, "90"),
             Contains("cuda12.so") && Contains("nvidia/cublas/lib/libcublas.so.12"));
  wheel.add_libraries(13, "site", true);
  CHECK_THAT(wheel.devices(13000, "90"),
             Contains("cuda13.so") && Contains("nvidia/cu13/lib/libcublas.so.13"));
  CHECK_THAT(wheel.devices(14010, "120"), Contains("cuda13.so"));
  CHECK_THAT(wheel.devices(12080, "90"), Contains("cuda12.so"));
  CHECK_THAT(wheel.devices(13000, "90 70"), Contains("cuda12.so") && !Contains("too old"));
  CHECK_THAT(wheel.devices(13000, "90 61"), Contains("cuda13.so") && Contains("GPU 1 is too old"));
  CHECK_THAT(wheel.devices(13000, "61"), Contains("the GPU is too old") && Contains("ARCHITECTURES=61"));
  CHECK_THAT(wheel.devices(11080, "80"),
             Contains("driver is too old") && Contains("11.8") && Contains("525"));
  CHECK_THAT(wheel.devices(13000, "70", "CUSPARSE_OF_CUDA_13=1"), Contains("the process has CUDA 13's"));
  CHECK_THAT(wheel.devices(12080, "90", "CUSPARSE_OF_CUDA_13=1"), Contains("the process has CUDA 13's"));
  // As when PyTorch has been imported.
  CHECK_THAT(wheel.devices(13000, "90", "LD_PRELOAD=$PWD/site/nvidia/cublas/lib/libcublas.so.12"),
             Contains("cuda12.so"));
}

TEST_CASE("loader: the libraries are found in each place that the manual names, but not in a relative one") {
  const auto [folder, pip, variables] = GENERATE(table<std::string, bool, std::string>({
      {"env/lib", false, ""},
      {"user", true, "PYTHONPATH=/none:$PWD/user"},
      {"driver", false, ""},
      {"venv/lib/python3.12/site-packages", true, "VIRTUAL_ENV=$PWD/venv"},
      {"conda/lib", false, "CONDA_PREFIX=$PWD/conda"},
      {"cuda/lib64", false, "CUDA_HOME=$PWD/cuda"},
  }));
  INFO(folder);
  const Wheel wheel;
  wheel.add_libraries(12, ".", true);
  CHECK_THAT(wheel.devices(12040, "90", "PYTHONPATH=.:"), Contains("were not found"));
  wheel.add_libraries(12, folder, pip);
  CHECK_THAT(wheel.devices(12040, "90", variables), Contains("cuda12.so, ") && Contains(wheel.path(folder)));
}

TEST_CASE("loader: the module refuses another interface") {
  void* library = dlopen(SIMULATED_MODULE, RTLD_NOW);
  REQUIRE(library != nullptr);
  auto* entry_point = reinterpret_cast<GpuEntryPoint*>(dlsym(library, kGpuEntryPointName));
  CHECK(entry_point(kGpuInterface) == &load_gpu_module());
  CHECK(entry_point(kGpuInterface + 1) == nullptr);
}

TEST_CASE("loader: nothing is loaded for a small job, and no module without a GPU") {
  const Folder folder;
  install(folder);
  const Outcome small = folder.run(kWithDriver + "LD_DEBUG=files app/bin/train data");
  CHECK(small.status == 0);
  CHECK_THAT(small.err, Contains("libc.so") && !Contains("libcuda") && !Contains("gpu-cuda"));

  // The variable hides the GPUs of a machine that has a real driver.
  const Outcome without = folder.run("CUDA_VISIBLE_DEVICES= LD_DEBUG=files app/bin/train --device gpu data");
  CHECK(without.status == 1);
  CHECK_THAT(without.err, (Contains("no NVIDIA driver") || Contains("sees no GPU")) && !Contains("gpu-cuda"));
}

TEST_CASE("loader: CUDA starts while the file is read") {
  const Folder folder;
  install(folder);
  // The rows come only once the module is loaded.
  folder.output_of("mkfifo rows\n" + kWithDriver + R"(app/bin/train -s 0 --device gpu rows model &
      exec 3>rows
      timeout 20 sh -c "until grep -q gpu-cuda /proc/$!/maps; do sleep 0.01; done"
      cat data >&3
      exec 3>&-
      wait $!)");
  CHECK_THAT(folder.read("model"), Contains("nr_feature 3"));
}

TEST_CASE("loader: the library finds its module beside its real file") {
  const TestDevice device;
  const Folder folder;
  install(folder);
  folder.output_of("ln -s ../app/lib/liblinear.so.6 elsewhere");
  void* library = dlopen(folder.path("elsewhere/liblinear.so.6").c_str(), RTLD_NOW);
  REQUIRE(library != nullptr);

  feature_node positive[] = {{1, 1}, {-1, 0}};
  feature_node negative[] = {{1, -2}, {-1, 0}};
  feature_node* rows[] = {positive, negative};
  double labels[] = {1, -1};
  const problem data{.l = 2, .n = 1, .y = labels, .x = rows, .bias = -1};
  parameter options{};
  options.solver_type = L2R_L2LOSS_SVC;
  options.eps = 1e-6;
  options.C = 1;
  options.regularize_bias = 1;
  reinterpret_cast<decltype(&set_print_string_function)>(dlsym(library, "set_print_string_function"))(
      [](const char*) {});
  setenv("LIBLINEAR_GPU_DEVICE", "gpu", 1);
  model* trained = reinterpret_cast<decltype(&::train)>(dlsym(library, "train"))(&data, &options);
  unsetenv("LIBLINEAR_GPU_DEVICE");
  REQUIRE(trained != nullptr);
  CHECK(trained->w[0] == Approx(2.0 / 3));  // minimises w^2 / 2 + (1 - w)^2
  CHECK(simulator::counters().uploads > 0);
  reinterpret_cast<decltype(&free_and_destroy_model)>(dlsym(library, "free_and_destroy_model"))(&trained);
  reinterpret_cast<void (*)()>(dlsym(library, "lgpu_release_gpu_memory"))();
}

}  // namespace
}  // namespace lgpu::test
