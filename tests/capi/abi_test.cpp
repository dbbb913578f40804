// Programs that were built for LIBLINEAR, on the library of their layout; and the installed tree.

#include <fmt/format.h>

#include <string>

#include "support/catch.h"
#include "support/files.h"
#include "support/skip.h"

namespace lgpu::test {
namespace {

// Scripts have the build folder in $build, and the C clients in $sources.
class Site : public Folder {
 public:
  Site() {
    setenv("build", BUILD_FOLDER, 1);
    setenv("sources", SOURCE_FOLDER, 1);
    setenv("OMP_WAIT_POLICY", "passive", 1);  // or the multi-core fork crawls on a busy machine
  }

  // Reports the case as skipped unless `condition` succeeds.
  bool has(const std::string& what, const std::string& condition) const {
    if (run(condition).status == 0) return true;
    report_skip(what + " is not installed");
    return false;
  }
};

// Fails unless `command` loads the library from `folder`.
std::string run_on(const Site& site, const std::string& folder, const std::string& command) {
  return site.output_of("export LD_LIBRARY_PATH=" + folder +
                        " LD_BIND_NOW=1 LD_DEBUG=libs LD_DEBUG_OUTPUT=loads; rm -f loads.*\n" + command +
                        "\ngrep -q \"calling init: $LD_LIBRARY_PATH/liblinear\" loads.*");
}

// The folder of the Python package liblinear-`name`.
std::string peer_folder(const std::string& name) {
  return "\"$(dirname \"$LIBLINEAR_GPU_TEST_PEER\")/../../" + name + "\"";
}

// The multi-core fork does not draw its folds from rand(), so the lines that depend on them are left out.
std::string comparable_with(const std::string& peer) {
  return peer == "multicore" ? " | grep -vE '^(folds|Cross|Best)'" : "";
}

TEST_CASE("each library has its soname and exports its header's symbols only") {
  const auto [library, header, soname] = GENERATE(table<std::string, std::string, std::string>({
      {"liblinear.so.5", "upstream5", "5"},
      {"upstream4/liblinear.so.4", "upstream4", "4"},
      {"debian4/liblinear.so.4", "debian4", "4"},
      {"multicore/liblinear.so.6", "multicore", "6"},
      {"weights/liblinear.so.6", "weights", "6"},
  }));
  const Site site;
  CHECK(site.output_of("nm -D --defined-only -j $build/lib/" + library + " | sort") ==
        site.output_of("cpp -P $build/include/" + header +
                       R"(/linear.h | grep -oP '\w+(?=\((?!\*))|liblinear_version' | sort)"));
  CHECK(site.output_of("objdump -p $build/lib/" + library + " | awk '/SONAME/ {print $2}'") ==
        "liblinear.so." + soname + "\n");
}

TEST_CASE("the library has no means to end the process, or to change its locale or signals") {
  const std::string imports = Site().output_of("nm -D --undefined-only -j $build/lib/liblinear.so.6 | xargs");
  CHECK_THAT(imports, Contains(" malloc@"));
  for (const std::string name :
       {"exit", "_exit", "abort", "setlocale", "uselocale", "signal", "sigaction", "srand"}) {
    CHECK_THAT(imports, !Contains(" " + name + "@"));
  }
}

TEST_CASE("a client of each header gets the same answers from this library and from LIBLINEAR") {
  // The layout of 2.40 to 2.47 is 2.50's with its last field in the padding, which the client zeroes.
  const auto [client, folder, soname, peer] =
      GENERATE(table<std::string, std::string, std::string, std::string>({
          {"linear", "", "6", "official"},
          {"linear_upstream5", "", "5", "official"},
          {"linear_upstream4", "/upstream4", "4", "official"},
          {"linear_multicore", "/multicore", "6", "multicore"},
      }));
  INFO(client);
  const Site site;
  const std::string link = "ln -s " + peer_folder(peer) + "/liblinear/clib*.so liblinear.so." + soname;
  if (!site.has("liblinear-" + peer, link + " && test -e liblinear.so." + soname)) return;
  const std::string command = "$build/tests/abi_client_of_" + client;
  CHECK(run_on(site, "$build/lib" + folder, command + " garbage" + comparable_with(peer)) ==
        run_on(site, "$PWD", command + comparable_with(peer)));
}

TEST_CASE("a client compiled against Debian's liblinear-dev runs unchanged") {
  const Site site;
  if (!site.has("liblinear-dev", "test -f /usr/include/linear.h -a -f /usr/lib/*/liblinear.so.4")) return;
  const std::string theirs = site.output_of("cc $sources/abi_client.c -o client -l:liblinear.so.4; ./client");
  CHECK_THAT(theirs, Contains("one class: unknown solver type"));
  CHECK(run_on(site, "$build/lib/debian4", "./client garbage") == theirs);
  CHECK(site.output_of("$build/tests/abi_client_of_linear_debian4") == theirs);
}

TEST_CASE("liblinear.a links with the compiler's libraries alone, and says that it cannot decompress") {
  const Site site;
  CHECK_THAT(site.output_of(R"(
      echo 'void* load_model(const char*); int main(void) { return load_model("m.gz") != 0; }' >client.c
      cc client.c -o client $build/lib/liblinear.a -lgomp -lstdc++ -lm -ldl -pthread
      echo solver_type | gzip >m.gz; ./client)"),
             Contains("m.gz: it is compressed"));
}

TEST_CASE("Debian's nmap starts") {
  const Site site;
  if (!site.has("nmap", "ldd /usr/bin/nmap | grep liblinear.so.4")) return;
  CHECK_THAT(run_on(site, "$build/lib/debian4", "/usr/bin/nmap --version"), Contains("Nmap version"));
}

// It follows an import of liblinearutil.
constexpr const char* kPythonClient = R"(
x = [{1 + i % 3: 1.5, 4: i * i % 7 / 5, 5: i % 5 / 2} for i in range(40)]
y = [i % 3 if i % 7 else 0 for i in range(40)]
for options in ("-s 0 -B 1 -w1 3", "-s 11 -p 0.2"):
    save_model("model", train(y, x, options + " -e 1e-7 -q"))
    loaded = load_model("model")
    print(["%.2f" % w for w in loaded.get_decfun(0)[0]], "%.2f" % predict(y, x, loaded, "-q")[1][1])
train(y, x, "-s 2 -v 4 -e 1e-7 -q")
train(y, x, "-s 0 -C -c 0.25 -e 1e-7 -q")
)";

TEST_CASE("Debian's python3-liblinear runs unchanged") {
  const Site site;
  if (!site.has("python3-liblinear", "/usr/bin/python3 -c 'import liblinearutil'")) return;
  site.write("client.py", std::string("from liblinearutil import *") + kPythonClient);
  CHECK(run_on(site, "$build/lib/debian4", "/usr/bin/python3 client.py") ==
        site.output_of("/usr/bin/python3 client.py"));
}

TEST_CASE("LIBLINEAR's Python packages run with this library in place of their own") {
  const auto [peer, folder] =
      GENERATE(table<std::string, std::string>({{"official", "."}, {"multicore", "multicore"}}));
  INFO(peer);
  const Site site;
  if (!site.has("liblinear-" + peer, "cp -r " + peer_folder(peer) + "/liblinear .")) return;
  site.write("client.py", std::string("from liblinear.liblinearutil import *") + kPythonClient);
  const std::string command = "python3 client.py" + comparable_with(peer);
  const std::string theirs = site.output_of(command);
  site.output_of("ln -sf $build/lib/" + folder + "/liblinear.so.6 liblinear/clib*.so");
  CHECK(site.output_of(command) == theirs);
}

TEST_CASE("clients build against the installed tree, wherever it is moved") {
  const Site site;
  if (!site.has("pkg-config", "command -v pkg-config")) return;
  site.output_of("cmake --install $build --prefix first; mv first tree; cp $sources/abi_client.c client.c");
  const std::string expected = site.output_of("$build/tests/abi_client_of_linear");

  CHECK(site.output_of(R"(export PKG_CONFIG_PATH=$(dirname $(find tree -name liblinear-gpu.pc))
      cc client.c -o client $(pkg-config --cflags --libs liblinear-gpu)
      LD_LIBRARY_PATH=$(pkg-config --variable=libdir liblinear-gpu) ./client
      cc client.c -o static $(pkg-config --static --cflags --libs liblinear-gpu | sed 's/-llinear/-l:liblinear.a/')
      ./static)") == expected + expected);

  site.output_of("cp $sources/gpu_api_client.c arrays.c");
  site.write("CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.22)
      project(clients C)
      find_package(liblinear_gpu 0.1 REQUIRED)
      foreach(library linear linear_static linear_multicore)
        add_executable(${library} client.c)
        target_link_libraries(${library} liblinear_gpu::${library})
      endforeach()
      add_executable(arrays arrays.c)
      target_link_libraries(arrays liblinear_gpu::linear_gpu m))");
  CHECK(site.output_of(R"(cmake -S . -B made -G ")" GENERATOR R"(" -DCMAKE_PREFIX_PATH=$PWD/tree >&2
      cmake --build made >&2; made/arrays >&2
      made/linear; made/linear_static; made/linear_multicore)") == expected + expected + expected);

  CHECK(site.output_of(R"(printf '1 1:5\n-1 1:3\n' | tree/bin/svm-scale /dev/stdin >data
      tree/bin/liblinear-train -q data; tree/bin/predict data data.model out
      find tree -xtype l)") == "Accuracy = 100% (2/2)\n");
}

TEST_CASE("every library finds the CUDA module, in the build folder and installed") {
  const Site site;
  if (!site.has("The CUDA module", "test -f $build/lib/liblinear-gpu-cuda.so")) return;
  // A stand-in that cannot be loaded is reached only after the simulated driver has started.
  site.output_of(R"(cmake --install $build --prefix tree; cp -a $build/lib built
      mkdir driver; ln -s $build/tests/simulated/lib/libcuda.so.1 driver
      echo stand-in | tee built/liblinear-gpu-cuda.so tree/lib/liblinear-gpu-cuda.so)");
  site.write("client.c", R"(#include <linear.h>
      int main(void) {
        struct feature_node row[] = {{1, 1}, {-1, 0}}, *x = row;
        struct parameter options = {.eps = 1, .C = 1};
      #if LIBLINEAR_VERSION >= 240
        options.regularize_bias = 1;
      #endif
        train(&(struct problem){1, 1, &row->value, &x, -1}, &options);
      })");
  for (const char* abi : {"upstream5", "upstream4", "debian4", "multicore", "weights"}) {
    site.output_of(fmt::format("cc client.c -o client -I$build/include/{0} -Lbuilt/{0} -llinear", abi));
    for (const char* parent : {"built", "tree/lib/liblinear-gpu"}) {
      const std::string folder = fmt::format("{}/{}", parent, abi);
      CHECK_THAT(site.output_of("LIBLINEAR_GPU_DEVICE=gpu LD_LIBRARY_PATH=driver:" + folder + " ./client"),
                 Contains(folder + "/liblinear-gpu-cuda.so: file too short"));
    }
  }
}

TEST_CASE("the man pages list every option, and LIBSVM's programs are left alone") {
  const Site site;
  site.output_of(
      "mkdir -p tree/bin; echo theirs | tee tree/bin/svm-{scale,train}; cmake --install $build --prefix "
      "tree");
  CHECK(site.output_of("cat tree/bin/svm-{scale,train}; readlink tree/bin/svm-predict") ==
        "theirs\ntheirs\nliblinear-svm-predict\n");
  for (const std::string name :
       {"train", "predict", "scale", "rescore", "svm-train", "svm-predict", "mf-train", "mf-predict"}) {
    CHECK(site.output_of(R"(grep -oP '^\\fB\K.*(?=\\fR$)' tree/share/man/man1/liblinear-)" + name +
                         R"(.1 | tr -d '\\')") ==
          site.output_of("tree/bin/liblinear-" + name + " --help | grep '^-' | sed 's/ : .*//'"));
  }
}

TEST_CASE("the installed manual has every file that it links to") {
  const Site site;
  site.output_of("cmake --install $build --prefix tree");
  const std::string links = site.output_of(R"script(
      for page in $(find tree/share/doc -name '*.md'); do
        for link in $(grep -oP '\]\((?!http)\K[^)#]+' $page); do
          test -e $(dirname $page)/$link && echo found || echo missing $link of $page
        done
      done)script");
  CHECK_THAT(links, Contains("found") && !Contains("missing"));
}

TEST_CASE("the .deb works, and shares files only with the packages that it replaces") {
  const Site site;
  if (!site.has("dpkg", "command -v dpkg-deb")) return;
  site.output_of(
      "cpack --config $build/CPackConfig.cmake -D CPACK_DEBIAN_COMPRESSION_TYPE=none -B . >&2; "
      "dpkg-deb --extract liblinear-gpu_*.deb root");
  CHECK_THAT(site.output_of("root/usr/bin/liblinear-scale --version"), Contains("liblinear-gpu"));
  CHECK(site.output_of("find root -name 'mf-*' -o -name 'svm-*' ! -name '*.md' -o -xtype l").empty());
  const std::string owners = R"((cd root; dpkg-query --search $(find * ! -type d -printf '/%p ') || true) |
                                cut -d: -f1 | sort -u)";
  const std::string allowed =
      "(echo liblinear-gpu; dpkg-deb --field *.deb Replaces | tr -s ', ' '\\n') | sort";
  CHECK(site.output_of("comm -23 <(" + owners + ") <(" + allowed + ")").empty());
}

}  // namespace
}  // namespace lgpu::test
