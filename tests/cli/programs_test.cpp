#include <fmt/format.h>

#include <random>

#include "support/catch.h"
#include "support/files.h"
#include "support/skip.h"

namespace lgpu::test {
namespace {

using Names = std::set<std::string>;

// A folder with the data file `ok`, in which `train` and `predict` are the programs under test.
class Workspace : public Folder {
 public:
  Workspace() {
    [[maybe_unused]] static const int once = [] {
      const char* path = std::getenv("PATH");
      return setenv("PATH", fmt::format("{}:{}", PROGRAM_FOLDER, path != nullptr ? path : "/usr/bin").c_str(),
                    1);
    }();
    write("ok",
          "+1 1:1 2:0.5\n-1 1:-1 2:0.25\n+1 1:0.8 3:1\n-1 1:-0.6 3:-0.5\n+1 2:1 3:0.3\n-1 1:-0.2 2:-1\n");
  }
};

std::string random_data(int rows, int features, int classes) {
  std::mt19937 random(static_cast<unsigned>(rows));
  std::string text;
  for (int row = 0; row < rows; ++row) {
    text += std::to_string(4 - 3 * (row % classes));
    for (int index = 1; index <= features; ++index) {
      const double value = std::normal_distribution<double>(index % classes == row % classes ? 1 : 0)(random);
      if (random() % 4 != 0) text += fmt::format(" {}:{:g}", index, value);
    }
    text += '\n';
  }
  return text;
}

TEST_CASE("train and predict have LIBLINEAR's defaults and output") {
  const Workspace work;
  CHECK_THAT(work.output_of("mkdir d; cd d; train ../ok"), Contains("Objective value = "));
  CHECK_THAT(
      work.read("d/ok.model"),
      StartsWith("solver_type L2R_L2LOSS_SVC_DUAL\nnr_class 2\nlabel 1 -1\nnr_feature 3\nbias -1\nw\n"));
  CHECK(work.output_of("predict ok d/ok.model out") == "Accuracy = 100% (6/6)\n");
  CHECK(work.read("out") == "1\n-1\n1\n-1\n1\n-1\n");
  CHECK(work.output_of(
                "train -quiet -solver 0 --device cpu ok m 2>&1; predict -q -m 2 --device=cpu ok m out 2>&1")
            .empty());
  CHECK_THAT(work.read("m"), StartsWith("solver_type L2R_LR\n"));
  CHECK_THAT(work.output_of("train --help"), StartsWith("Usage: train"));
  CHECK_THAT(work.output_of("predict --version"), StartsWith("liblinear-gpu "));
}

TEST_CASE("each option of train changes the model") {
  const Workspace work;
  Names models;
  for (const char* options : {"-s 0", "-s 0 -c 2", "-s 0 -e 1e-9", "-s 0 -B 1", "-s 0 -B 1 -R", "-s 0 -w1 3",
                              "-s 0 -w-1 3", "-s 11", "-s 11 -p 0.5"}) {
    INFO(options);
    CHECK(models.insert(work.output_of(fmt::format("train -q {} ok /dev/stdout", options))).second);
  }
}

TEST_CASE("train -v and -C write a model only with --refit, and --seed decides the folds") {
  const Workspace work;
  work.write("data", random_data(60, 4, 3));
  const Outcome named = work.run("train -q -s 11 -v 3 data m");
  CHECK((named.status == 0 && work.names() == Names{"data", "ok"}));
  CHECK_THAT(named.err, Contains("--refit"));
  CHECK(work.output_of("train -q -s 11 -v 3 --seed 1 --refit data m 2>&1") == named.out);
  work.output_of("train -s 11 data; cmp m data.model");
  CHECK(work.output_of(
            "for seed in 0 1 2; do train -q -s 11 -v 3 --seed $seed data; done | sort -u | wc -l") == "6\n");

  work.output_of(R"(train -q -s 11 -C --refit --report r data m
                    train -s 11 -c $(jq .search.best.c r) -p $(jq .search.best.p r) data; cmp m data.model)");
}

TEST_CASE("a weight file may be saved in any usual way, and 0 drops a row") {
  const Workspace work;
  work.write("w",
             GENERATE("0\n2\n2\n2\n2\n2\n", "\xef\xbb\xbf# weights\r\n0\t2e0 +2 # three\r\n\r\n2.0 2 2"));
  work.output_of(R"(tail -n +2 ok >rest; gzip -k w
                    train -q -s 0 -c 2 -e 1e-9 rest; train -q -s 0 -e 1e-9 -W w ok m; train -q -s 0 -e 1e-9 -W w.gz ok
                    cmp m ok.model; cmp <(cut -c -12 m) <(cut -c -12 rest.model))");
}

TEST_CASE("the report tells of convergence, and a run that was cut short goes on with -i") {
  const Workspace work;
  work.write("a \"b\"\xff", random_data(60, 4, 3) + "1 1:1 tail\n");
  const auto report = [&](const std::string& options, const std::string& query) {
    return work.output_of("train -q -s 0 -e 1e-6 --report r " + options + " a* m; jq -c '" + query + "' r");
  };
  CHECK(report("--max-iter 1", "[.converged, .iterations, .device, .rows, .labels, (.warnings | length)]") ==
        "[false,1,\"cpu\",61,[4,1,-2],4]\n");
  CHECK_THAT(work.read("r"), Contains(R"(a \"b\")"));
  CHECK(report("-i m", "[.converged, .objective == ([.problems[].objective] | add), .seconds.total > 0]") ==
        "[true,true,true]\n");
  CHECK(report("-i m", ".iterations") == "0\n");
}

TEST_CASE("a bad command line is refused, and nothing is written") {
  const auto [command, message, shows_usage] = GENERATE(table<std::string, std::string, bool>({
      {"train", "", true},
      {"predict ok m", "", true},
      {"train -x ok", "unknown option: -x\n", true},
      {"train --fast ok", "unknown option: --fast\n", true},
      {"train -c", "option -c needs a value\n", true},
      {"train ok -s 0", "options must come before the files, but '-s' comes after\n", true},
      {"train ok m extra", "one file too many: 'extra'\n", true},
      {"train -s foo ok", "ERROR: option -s needs an integer, not 'foo'\n", false},
      {"train -s0 ok", "ERROR: option -s0 needs an integer, not 'ok'; write -s 0, with a space\n", false},
      {"train -c=.5 ok", "ERROR: option -c=.5 needs a number, not 'ok'; write -c .5, with", false},
      {"train -w1 ok", "ERROR: option -w1 needs a finite number, not 'ok'\n", false},
      {"train - m <ok", "ERROR: '-' does not name a file: use /dev/stdin or /dev/stdout\n", false},
      {"train ok ./ok", "ERROR: writing to ./ok would overwrite the input file ok\n", false},
      {"predict ok m ok", "ERROR: writing to ok would overwrite the input file ok\n", false},
      {"predict /dev/null ok ok", "ERROR: writing to ok would overwrite the input file ok\n", false},
      {"train --device=tpu ok", "ERROR: ", false},
      {"train -s 99 ok", "ERROR: unknown solver type\n", false},
      {"train -c nan ok", "ERROR: option -c needs a number, not 'nan'\n", false},
      {"train -c 0 ok", "ERROR: C <= 0\n", false},
      {"train -w 2 ok", "ERROR: option '-w' needs a class label", false},
      {"train -w1 -1 ok", "ERROR: ", false},
      {"train -s 12 -p -1 ok", "ERROR: p < 0\n", false},
      {"train -s 21 -n 1.5 ok", "ERROR: nu <= 0 or nu > 1\n", false},
      {"train -m 0 ok", "ERROR: option -m needs at least 1 thread\n", false},
      {"train -v 1 ok", "n-fold cross validation: n must >= 2\n", true},
      {"train -C -s 1 ok", "Warm-start parameter search only available for -s 0, 2, 5, 6 and 11\n", true},
      {"train -v 2 <(head -1 ok)", "ERROR: cross-validation needs at least 2 rows\n", false},
      {"train --refit ok", "ERROR: --refit needs -v or -C\n", false},
      {"train --max-iter 0 ok", "ERROR: option --max-iter needs at least 1\n", false},
      {"train -W absent ok", "can't open weight file absent: ", false},
      {"echo 1 2 | train -W /dev/stdin ok", "ERROR: /dev/stdin has 2 row weights, but ok has 6 rows\n",
       false},
      {"echo -e '1\\n2 -3' | train -W /dev/stdin ok", "/dev/stdin:2: the row weight '-3' is negative\n",
       false},
      {"echo 1,5 | train -W /dev/stdin ok",
       "/dev/stdin:1: the row weight '1,5' is not a finite number; write", false},
      {"train -W ok /dev/null ok", "ERROR: writing to ok would overwrite the input file ok\n", false},
      {"train -i <(train -q ok /dev/stdout) ok", "ERROR: -i needs -s 0, 2, 5, 6 or 11\n", false},
      {"train --report ok ok", "ERROR: writing to ok would overwrite the input file ok\n", false},
      {"train --report ./m ok m", "ERROR: the report and the model are the same file\n", false},
      {"train --report absent/r ok", "can't save report to file absent/r: ", false},
      {"train --device tpu ok", "ERROR: ", false},
      {"LIBLINEAR_GPU_DEVICE=tpu train ok", "ERROR: ", false},
      {"train absent", "can't open input file absent: No such file or directory\n", false},
      {"train .", "can't read file .: Is a directory\n", false},
      {"train ok absent/m", "can't save model to file absent/m: No such file or directory\n", false},
      {"predict -b 2 ok m out", "ERROR: option -b needs 0 or 1\n", false},
      {"predict -b 1 --decision-values ok m out", "ERROR: give either -b 1 or --decision-values", false},
      {"predict ok absent out", "can't open model file absent: No such file or directory\n", false},
      {"predict ok m absent/out", "can't open output file absent/out: ", false},
      {"predict -b 1 ok <(train -q ok /dev/stdout) out",
       "probability output is only supported for logistic regression\n", false},
  }));
  INFO(command);
  const Workspace work;
  const Outcome outcome = work.run(command);
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, StartsWith(message));
  CHECK(outcome.out.substr(0, 6) == (shows_usage ? "Usage:" : ""));
  CHECK(work.names() == Names{"ok"});
}

TEST_CASE("data that makes no model is refused, and the old model stays") {
  const auto [data, message] = GENERATE(table<std::string, std::string>({
      {"1 1:1\n-1 1:nan\n", "Wrong input format at line 2\ndata:2:6: "},
      {"1 qid:3,1:2\n", "Wrong input format at line 1\ndata:1:3: 'qid:3,1:2' is not of the form qid:value\n"},
      {"", "ERROR: "},
      {"3000000000 1:1\n4000000000 1:-1\n", "ERROR: "},
      {"1 2147483647:1\n-1 1:-1\n", "ERROR: the model is too large"},
      {"1 1500000000:1\n2 1:1\n3 2:1\n", "ERROR: the model is too large"},
  }));
  const std::string options = GENERATE("", "-B 1");
  CAPTURE(data, options);
  const Workspace work;
  work.write("data", data);
  work.write("m", "old");
  const Outcome outcome = work.run("train " + options + " data m");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, StartsWith(message));
  CHECK(work.read("m") == "old");
}

TEST_CASE("odd but usable data trains and predicts") {
  const auto [options, data, predictions] = GENERATE(table<std::string, std::string, std::string>({
      {"", "1 1:1\n1 1:2\n", "1\n1\n"},
      {"", "1\n-1\n", "-1\n-1\n"},
      {"", "0 1:-1\n1 1:1\n", "0\n1\n"},
      {"", "1 1:1\n0 1:-1\n", "1\n0\n"},
      {"-s 0", "0 1:1e-200\n0 1:0\n1 1:0\n1 1:0\n", "1\n1\n1\n1\n"},
      {"-B 1 -c 100", "1 1:3\n1 1:4\n-1 1:1\n-1 1:2\n", "1\n1\n-1\n-1\n"},
  }));
  INFO(data);
  const Workspace work;
  work.write("data", data);
  CHECK(work.output_of("train -q " + options + " data m; predict -q data m /dev/stdout") == predictions);
}

TEST_CASE("warnings get through -q") {
  const auto [command, warning] = GENERATE(table<std::string, std::string>({
      {"train -q -w5 2 ok m", "WARNING: class label 5 specified in weight is not found\n"},
      {R"(printf '0.2 1:1\n1.5 2:1\n' | train -q /dev/stdin m)", "WARNING: "},
      {R"(printf '1 1:1\n-1 1:-1 2' | train -q /dev/stdin m)", "WARNING: /dev/stdin:2:9: '2' is not"},
      {"train -q ok m; predict -q /dev/null m out", "WARNING: /dev/null holds no rows\n"},
  }));
  const Outcome outcome = Workspace().run(command);
  CHECK(outcome.status == 0);
  CHECK(outcome.out.empty());
  CHECK_THAT(outcome.err, StartsWith(warning));
}

TEST_CASE("with stderr closed, warnings stay out of the output file") {
  const Workspace work;
  work.write("data", "1 1:1 stray\n");
  CHECK(work.output_of("train -q ok m; predict -q data m out <&- 2>&-; cat out") == "1\n");
}

TEST_CASE("pipes, archives and zero-based files give the same model") {
  const Workspace work;
  work.output_of(R"(train -q ok m
      cat ok | train -q /dev/stdin piped; cmp m piped
      xz -k ok; train -q ok.xz; cmp m ok.xz.model
      sed 's/1:/0:/; s/2:/1:/; s/3:/2:/' ok >zero; train -q --zero-based zero; cmp m zero.model
      predict ok m out; predict --zero-based zero m zero.out; cmp out zero.out)");
}

TEST_CASE("probability output keeps long labels exact") {
  const Workspace work;
  work.write("data", "1234567 1:1\n1234568 1:-1\n");
  CHECK(work.output_of("train -q -s 0 data m; predict -q -b 1 data m out; cut -d' ' -f1 out") ==
        "labels\n1234567\n1234568\n");
}

TEST_CASE("decision values follow the prediction, one for each column of weights") {
  const auto [header, weights, expected] = GENERATE(table<std::string, std::string, std::string>({
      {"L2R_L2LOSS_SVC_DUAL nr_class 2 label 5 7 bias 2", "0.1 -1", "labels 5 7\n7 -1.7\n"},
      {"MCSVM_CS nr_class 2 label 5 7 bias -1", "0.1 -1", "labels 5 7\n5 0.30000000000000004 -3\n"},
      {"L2R_LR nr_class 3 label 5 7 9 bias -1", "1 3 2", "labels 5 7 9\n7 3 9 6\n"},
      {"L2R_L2LOSS_SVR nr_class 2 bias -1", "0.5", "1.5 1.5\n"},
      {"ONECLASS_SVM nr_class 2 bias -1 rho 4", "1", "-1 -1\n"},
  }));
  const Workspace work;
  work.write("m", "solver_type " + header + " nr_feature 1\nw\n" + weights);
  CHECK(work.output_of("predict -q --decision-values <(echo 5 1:3) m /dev/stdout") == expected);
}

TEST_CASE("probabilities stay numbers when every class scores far below zero") {
  const Workspace work;
  work.write("m", "solver_type L2R_LR\nnr_class 3\nlabel 1 2 3\nnr_feature 2\nbias -1\nw\n-1 -1 -2\n0 1 0\n");
  work.write("data", "2 1:500 2:1\n2 1:1000 2:1\n");
  CHECK(work.output_of("predict -q -b 1 data m out; cut -d' ' -f1-3 out") ==
        "labels 1 2\n2 0.268941 0.731059\n2 0.268941 0.731059\n");
}

TEST_CASE("a full disk or a closed pipe is an error, and older files stay") {
  const auto [command, message] = GENERATE(table<std::string, std::string>({
      {"train -q ok /dev/full", "can't save model to file /dev/full: No space left on device\n"},
      {"predict ok m /dev/full", "can't write output file /dev/full: No space left on device\n"},
      {"train ok old >/dev/full", "can't write to standard output: No space left on device\n"},
      {"echo 1 9000:1 | (ulimit -f 1; train -q /dev/stdin old)", "model to file old: File too large\n"},
      {"yes 1 | (ulimit -f 1; predict /dev/stdin m old)", "output file old: File too large\n"},
      {"yes 1 | predict /dev/stdin m /dev/stdout | true; exit ${PIPESTATUS[1]}",
       "/dev/stdout: Broken pipe\n"},
      {"(yes 1 | head -n 900000; echo x) | predict /dev/stdin m old", "Wrong input format at line 900001\n"},
  }));
  INFO(command);
  const Workspace work;
  const Outcome outcome = work.run("echo old >old; train -q ok m; " + command);
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, Contains(message));
  CHECK(work.read("old") == "old\n");
  CHECK(work.names() == Names{"m", "ok", "old"});
}

#ifndef LIBLINEAR_GPU_SANITIZE  // it cannot start under a limit on address space
TEST_CASE("under a memory cap, train says so and predict streams") {
  const Workspace work;
  const std::string rows = "ulimit -v 200000; yes '1 1:2 3:4 5:6 7:8 9:2' | head -n 5000000 | ";
  const Outcome outcome = work.run(rows + "train -m 1 /dev/stdin m");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, Contains("ERROR: out of memory"));
  CHECK(work.run("train -q ok m; " + rows + "predict -m 1 /dev/stdin m /dev/null").out ==
        "Accuracy = 100% (5000000/5000000)\n");
}

TEST_CASE("under a memory cap, no more threads start than fit") {
  const Workspace work;
  CHECK(work.output_of("seq 300000 | sed 's/.*/1 1:2 3:4/' >rows; ulimit -v 600000; "
                       "train -q -m 500 rows m && predict -m 500 rows m /dev/null") ==
        "Accuracy = 100% (300000/300000)\n");
}
#endif

TEST_CASE("an interrupted program leaves no file behind") {
  const std::string signal = GENERATE("INT", "TERM");
  const Workspace work;
  // Once the FIFO has taken more than it holds, predict is reading and so has begun its output.
  CHECK(work.output_of(R"(train -q ok m; mkfifo fifo
      env --default-signal predict fifo m out &
      exec 3>fifo; printf '%900000s\n' 1 >&3
      ls -A | grep -c tmp
      kill -)" + signal +
                       " $!; wait $! || kill -l $?") == "1\n" + signal + "\n");
  CHECK(work.names() == Names{"fifo", "m", "ok"});
}

// What stays on a terminal that is sent `text`, if it knows carriage return and erase-to-end-of-line.
std::string screen_after(std::string_view text) {
  std::string screen;
  std::size_t cursor = 0;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.starts_with("\x1b[K")) {
      screen.resize(cursor);
      text.remove_prefix(2);
    } else if (text[0] == '\r') {
      cursor = screen.rfind('\n') + 1;
    } else {
      if (text[0] == '\n') cursor = screen.size();
      screen.replace(cursor++, 1, 1, text[0]);
    }
  }
  return screen;
}

TEST_CASE("a terminal shows progress, and is left with just the log") {
  const Workspace work;
  const std::string sent =
      work.output_of("TERM=xterm script -qec 'train -s 0 -w5 2 ok m' /dev/null </dev/null");
  CHECK_THAT(sent, Contains("reading") && Contains("writing"));
  CHECK(screen_after(sent) == work.output_of("train -s 0 -w5 2 ok m 2>&1"));
  CHECK(work.output_of("script -qec 'train -q ok m' /dev/null </dev/null").empty());
}

TEST_CASE("the progress bar fits a narrow terminal, and stays off a dumb one") {
  const Workspace work;
  const std::size_t columns = GENERATE(10, 40);
  const std::string command =
      fmt::format("script -qec 'stty cols {}; train ok m >log' /dev/null </dev/null", columns);
  const std::string sent = work.output_of("TERM=xterm " + command);
  const std::size_t bar = sent.find("reading");
  REQUIRE(bar != std::string::npos);
  CHECK(sent.find('\r', bar) - bar < columns);
  CHECK(work.output_of("TERM=dumb " + command).empty());
}

// Whether Debian's programs, which are LIBLINEAR 2.30, are installed.
bool has_liblinear_tools(const Workspace& work) {
  if (work.run("command -v liblinear-train").status == 0) return true;
  report_skip("liblinear-train is not installed");
  return false;
}

void check_same_predictions(const Workspace& work, const std::string& arguments) {
  CHECK(work.output_of("predict -m 3 " + arguments + " ours") ==
        work.output_of("liblinear-predict " + arguments + " theirs"));
  CHECK((work.read("ours") == work.read("theirs")));
}

TEST_CASE("models go both ways between these programs and LIBLINEAR 2.30's, and predict the same") {
  const Workspace work;
  if (!has_liblinear_tools(work)) return;
  const int solver = GENERATE(0, 1, 2, 3, 4, 5, 6, 7, 11, 12, 13);
  const auto [classes, bias] = GENERATE(table<int, double>({{2, -1}, {3, 1.5}}));
  CAPTURE(solver, classes);
  work.write("data", random_data(120, 10, classes));
  work.write("test", random_data(solver == 0 ? 12000 : 300, 12, classes));  // with unknown features

  for (const char* trainer : {"liblinear-train", "train"}) {
    work.output_of(fmt::format("{} -s {} -B {} data m", trainer, solver, bias));
    check_same_predictions(work, "test m");
    if (solver == 0 || solver == 6 || solver == 7) check_same_predictions(work, "-b 1 test m");
  }
}

TEST_CASE("train -v and -C have the folds, the grid and the lines of LIBLINEAR 2.30") {
  const Workspace work;
  if (!has_liblinear_tools(work)) return;
  work.write("data", random_data(50, 5, 3));
  const std::string options = GENERATE("-q -s 0 -v 5", "-q -s 2 -v 7 -B 1 -w4 3", "-q -s 2 -v 99",
                                       "-q -s 11 -v 4", "-C -B 1", "-C -s 0 -v 3 -c 0.01", "-C -s 11 -p 0.3");
  INFO(options);
  // At this tolerance both are at the optimum. Where the sweep of C ends then depends on rounding.
  const std::string rest = " -e 1e-10 " + options + R"( data | grep -vP '^Device|^log2c= +\d|maximum C')";
  const std::string ours = work.output_of("train" + rest);
  CHECK(ours == work.output_of("liblinear-train" + rest));
  CHECK_THAT(ours, Contains("Cross Validation") || Contains("Best C"));
}

TEST_CASE("cross-validation on public data scores as LIBLINEAR 2.50 does") {
  const Workspace work;
  const auto folder = public_data();
  if (!folder) return;
  // Within 3 of the 270 rows, or 1% of the error: both stop short of the optimum, in different places.
  // LIBLINEAR's solver 13 stops too far from it to compare.
  CHECK(work.output_of("cd '" + folder->string() + R"sh('
      grep -P '^(heart|housing)_scale\t(?!-s 13).*\d$' reference/objectives.tsv |
      while IFS=$'\t' read -r name options _ _ theirs; do
        ours=$(train -q -v 5 $options data/libsvm/$name.gz | sed -n '1s/.*= //p')
        echo "${ours%\%} $theirs $name $options"
      done | awk '($1 - $2) ^ 2 > (/heart/ ? 1.2 : 0.3) ^ 2; END { print (NR > 10 ? "checked" : "") }')sh") ==
        "checked\n");
}

TEST_CASE("public data sets train from their archives and predict as in LIBLINEAR 2.30") {
  const Workspace work;
  const auto folder = public_data();
  if (!folder || !has_liblinear_tools(work)) return;
  const std::string name = GENERATE("a9a", "breast-cancer", "full_featured.svm", "heart_scale",
                                    "news20-small.binary", "small_train.dat");
  INFO(name);
  work.output_of(fmt::format("train -q -s 2 '{0}' m; zcat '{0}' | sed 's/ qid:[0-9]*//; s/ #.*//' >plain",
                             (*folder / "data/libsvm" / (name + ".gz")).string()));
  work.output_of("train -q -s 2 plain; cmp m plain.model");
  check_same_predictions(work, "plain m");
}

}  // namespace
}  // namespace lgpu::test
