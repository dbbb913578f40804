#include "io/decompress.h"

#include <fmt/format.h>

#include <cstdio>
#include <optional>
#include <random>

#include "io/file_part.h"
#include "io/messages.h"
#include "support/catch.h"
#include "support/files.h"

namespace lgpu::test {
namespace {

std::string random_digits(std::size_t size, std::mt19937& random) {
  std::string text(size, '\n');
  for (char& c : text) c = "0123456789 :.\n"[random() % 14];
  return text;
}

// Nothing if it is refused as damaged.
std::optional<std::string> unpacked(const std::string& path, std::size_t step) {
  InputFile file(path, "input");
  const Content content = decompressed(file);
  std::string text, piece(step, '\0');
  try {
    while (const std::size_t count = content(piece)) text.append(piece, 0, count);
  } catch (const FileError& error) {
    CHECK_THAT(error.what(), Contains("cut short or corrupt"));
    return std::nullopt;
  }
  return text;
}

TEST_CASE("a compressed file gives what its format's tool gives without complaint, and is else refused") {
  const std::string tool = GENERATE("gzip", "bzip2", "xz", "zstd");
  const Folder folder;
  std::mt19937 random(3);
  folder.write("text", random_digits(3000, random));
  const std::string one = folder.output_of(tool + " -1 <text"),
                    empty = folder.output_of(tool + " -1 </dev/null");
  const std::string two = one + one, zeros(512, '\0');
  std::vector<std::string> files{
      one, empty, two, one + empty + one, one + zeros + one, one + "junk at the end"};
  for (std::size_t kept = 1; kept < 12; ++kept) files.push_back(one + one.substr(0, kept));
  for (std::size_t lost = 1; lost < 6; ++lost) files.push_back(two.substr(0, two.size() - lost));
  const auto flip = [&](std::size_t at) {
    files.emplace_back(two)[at] ^= static_cast<char>(1 << random() % 8);
  };
  for (std::size_t at = one.size() - 6; at < one.size() + 6; ++at) flip(at);
  for (int i = 0; i < 20; ++i) flip(8 + random() % (two.size() - 8));

  for (std::size_t i = 0; i < files.size(); ++i) {
    INFO(tool << ", file " << i);
    const std::string path = folder.write("packed", files[i]);
    // bzip2 only warns when it leaves out the rest of a file.
    const Outcome theirs = folder.run(tool + " -dc <packed");
    const bool is_sound = theirs.status == 0 && theirs.err.find("garbage") == std::string::npos;
    const std::optional<std::string> ours = unpacked(path, 1 + random() % 4000);
    CHECK(ours.has_value() == is_sound);
    if (ours) CHECK(*ours == theirs.out);
  }

  for (const std::size_t padding : {1, 4, 200000}) {
    INFO(tool << ", padded with " << padding);
    const std::string path = folder.write("packed", one + std::string(padding, '\0'));
    const Outcome theirs = folder.run(tool + " -dc <packed");
    CHECK((unpacked(path, 1000) == folder.read("text")) == (theirs.status == 0));
  }
}

TEST_CASE("zstd's long windows and skippable frames are read") {
  const Folder folder;
  std::mt19937 random(4);
  const std::string text = random_digits(300000, random);
  folder.write("text", text);
  const std::string command =
      GENERATE("cat text | zstd -1 --long=28", R"(printf '\x5e\x2a\x4d\x18\x02\0\0\0ab'; zstd <text)");
  CHECK((unpacked(folder.write("packed", folder.output_of(command)), 50000) == text));
}

TEST_CASE("a fault in the text of an endless compressed stream is reported all the same") {
  FILE* pipe = popen("yes | gzip -1", "r");
  {
    InputFile file(fmt::format("/dev/fd/{}", fileno(pipe)), "input");
    CHECK_THROWS_WITH(decompressed(file).refuse("fault"),
                      StartsWith("fault\n") && Contains("not checked to its end"));
  }
  pclose(pipe);
}

TEST_CASE("a fingerprint tells apart files that differ in a byte up to 16 MiB, or else in a 255th") {
  const Folder folder;
  std::mt19937 random(5);
  const auto [size, changed] = GENERATE(table<std::size_t, std::size_t>(
      {{1, 1}, {65537, 1}, {1000000, 1}, {16 << 20, 1}, {40 << 20, (40 << 20) / 255}}));
  const std::string path = folder.write("data", "");
  std::filesystem::resize_file(path, size);
  const auto fingerprint_after = [&, count = changed](std::size_t at, char byte) {
    (std::fstream(path, std::ios::in | std::ios::out).seekp(static_cast<std::streamoff>(at))
     << std::string(count, byte))
        .flush();
    InputFile file(path, "input");
    return fingerprint(file);
  };
  const std::uint64_t original = fingerprint_after(0, '\0');
  const std::size_t last = size - changed;
  for (const std::size_t at :
       {std::size_t{0}, last / 2, random() % (last + 1), random() % (last + 1), last}) {
    INFO(at << " of " << last);
    CHECK(fingerprint_after(at, 'x') != original);
    CHECK(fingerprint_after(at, '\0') == original);
  }
}

}  // namespace
}  // namespace lgpu::test
