#include "io/data_reader.h"

#include <fmt/format.h>

#include <vector>

#include "core/buffer.h"
#include "io/messages.h"
#include "io/pipeline.h"

namespace lgpu {

void read_data(InputFile& file, const ReadOptions& options, Observer& observer, const BlockStages& stages) {
  struct alignas(kCacheLine) Job {
    LineChunk chunk;
    ParsedRows rows;
  };
  std::vector<Job> jobs(pipeline_slots(options.threads));
  PartReader part(file, options.part);
  LineChunker chunker([&](std::span<char> into) { return part.read(into); }, file.path(),
                      options.chunk_bytes);

  std::size_t lines = 0;  // in the finished chunks
  std::size_t tails = 0;
  std::string first_tail;
  const auto line_of = [&](const Remark& remark) { return part.lines_before() + lines + remark.line; };
  const auto located = [&](const Remark& remark, std::size_t line) {
    return fmt::format("{}:{}:{}: {}", file.path(), line, remark.column, remark.text);
  };

  const auto start = [&](std::size_t slot) { return chunker.next(jobs[slot].chunk); };
  const auto work = [&](std::size_t slot) {
    ParsedRows& rows = jobs[slot].rows;
    parse_rows(jobs[slot].chunk, options.zero_based, options.any_order, rows);
    if (!rows.refusal) stages.work(rows, slot);
  };
  const auto finish = [&](std::size_t slot) {
    const ParsedRows& rows = jobs[slot].rows;
    if (rows.refusal) {
      const std::size_t line = line_of(*rows.refusal);
      throw FileError(fmt::format("Wrong input format at line {}\n{}", line, located(*rows.refusal, line)));
    }
    if (tails == 0 && rows.first_tail) first_tail = located(*rows.first_tail, line_of(*rows.first_tail));
    tails += rows.tails;
    lines += rows.lines;
    stages.finish(rows, slot);
    observer.progress("reading", file.fraction_read());
  };
  run_pipeline(options.threads, {start, work, finish});

  if (tails > 0) {
    observer.warn(fmt::format("{} is not of the form index:value and was ignored ({} such line{} in all)",
                              first_tail, tails, tails == 1 ? "" : "s"));
  }
}

}  // namespace lgpu
