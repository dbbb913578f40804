// The kit's script. Other scripts stand in for its programs and for the machine's tools.

#include <string>

#include "support/catch.h"
#include "support/files.h"

namespace lgpu::test {
namespace {

class StandInKit : public Folder {
 public:
  StandInKit() {
    output_of(R"(
      mkdir bin tools
      cp )" RUN_SCRIPT R"( .
      touch legend.md version
      printf 'one*\ntwo\nthree\nfour\n' >small-tests
      script() { printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1"; }
      script bin/gpu-benchmark 'case $1 in
        parts) printf "shape\nother\n" ;;
        has-gpu) echo ${STATE:-yes} ;;
        devices) echo "libraries in $LD_LIBRARY_PATH" ;;
        measure) if [ $4 = shape ]; then eval "${SHAPE:-exit 1}"; else echo "$@" >$3/$4.md; fi ;;
      esac'
      script bin/real_gpu_tests 'eval "$TESTS"'
      script tools/compute-sanitizer 'echo "$@" >arguments; echo All tests passed; exit "$FINDINGS"'
      script tools/nvidia-smi 'echo "$GPU"'
      script tools/python3 'echo $PWD/site/nvidia'
      script tools/ldd 'echo "$LACKED => not found"')");
  }

  Outcome start(const std::string& words) const { return run("PATH=$PWD/tools:$PATH GPU=first " + words); }
};

TEST_CASE("the runner passes a check only if its tests ran and passed") {
  const StandInKit kit;
  const auto fails_with = [&](const std::string& words, const std::string& text) {
    CHECK(kit.start(words).status == 1);
    CHECK_THAT(kit.read("results/report.md"), Contains(text));
  };
  fails_with("TESTS='echo All tests passed; exit 3' ./run tests", "| tests | FAILED with status 3");
  fails_with("TESTS='echo TEST SKIPPED:; echo All tests passed' ./run tests", "FAILED: tests did not run");
  fails_with("TESTS='sleep 60' ./run --seconds 1 tests", "FAILED: not done after 1 s");
  fails_with("TESTS=true ./run tests", "FAILED: tests did not run");
  fails_with("FINDINGS=99 ./run memcheck", "| memcheck | FAILED with status 99");
  CHECK_THAT(kit.read("arguments"), Contains("--tool memcheck") && Contains("one*,two"));
  fails_with("./run shape", "FAILED: it did not finish");

  CHECK(kit.start("TESTS='echo All tests passed' FINDINGS=0 ./run tests racecheck").status == 0);
  CHECK_THAT(kit.read("results/report.md"), Contains("| tests | All tests passed |") &&
                                                Contains("| memcheck | FAILED") &&
                                                Contains("| initcheck | not run |"));
  CHECK_THAT(kit.start("GPU=second ./run tests").err, Contains("another machine"));
}

TEST_CASE("first goes on past a part that fails or hangs, and leaves one archive") {
  const StandInKit kit;
  CHECK(kit.start("TESTS='exit 3' FINDINGS=0 SHAPE='sleep 60' ./run --seconds 1 first").status == 1);
  CHECK(kit.output_of("ls results") == "first.tar.gz\n");
  CHECK_THAT(kit.output_of("tar -xOf results/first.tar.gz first/report.md"),
             Contains("| tests | FAILED") && Contains("| memcheck | All tests passed") &&
                 Contains("FAILED: it did not finish") && Contains("--peers no"));
  CHECK_THAT(kit.read("arguments"), Contains("one*,two,three") && !Contains("four"));

  CHECK(kit.start("TESTS='echo All tests passed' FINDINGS=0 SHAPE=true ./run first").status == 0);
  const Outcome broken = kit.start("STATE=broken SHAPE=true ./run first");
  CHECK(broken.status == 1);
  CHECK_THAT(broken.out, Contains("FAILED: the GPU cannot be used") && Contains("--peers no"));
}

TEST_CASE("PyTorch's script is started with the machine's own libraries") {
  const StandInKit kit;
  kit.output_of(R"(printf '#!/bin/sh\necho "$LD_LIBRARY_PATH; $*" >&2\n' >peer; chmod +x peer)");
  CHECK_THAT(kit.start("LD_LIBRARY_PATH=/own PYTHON=./peer SHAPE='./run lbfgs rows' ./run shape").err,
             Contains("/own; ") && Contains("/lbfgs.py rows") && !Contains("/lib:"));
}

TEST_CASE("the runner finds the libraries of its own CUDA in pip's folders") {
  const StandInKit kit;
  // No machine has these versions elsewhere.
  kit.output_of(
      "mkdir -p site/nvidia/{cu13,cublas}/lib; touch "
      "site/nvidia/{cu13/lib/libcublas.so.93,cublas/lib/libcublas.so.92}");
  CHECK_THAT(kit.start("LACKED=libcublas.so.93 ./run other").out,
             Contains("nvidia/cu13/lib") && !Contains("nvidia/cusparse/lib"));
  CHECK_THAT(kit.start("LACKED=libcublas.so.92 ./run other").out,
             Contains("nvidia/cusparse/lib") && Contains("nvidia/nvjitlink/lib") && !Contains("cu13"));
}

}  // namespace
}  // namespace lgpu::test
