#include "cli/linear/search_plot.h"

#include <algorithm>
#include <limits>

#include "cli/common/markup.h"

namespace lgpu::cli {
namespace {

constexpr std::string_view kPlotHead =
    R"(<svg xmlns="http://www.w3.org/2000/svg" width="720" height="560" viewBox="0 0 720 560" role="img" )"
    R"(font-family="sans-serif" font-size="12" fill="#222">
<style>
line { stroke: #ddd; }
.best { stroke: #e0672b; stroke-dasharray: 4 3; }
.spread { fill: #cfe1f7; stroke: #cfe1f7; stroke-width: 3; stroke-linejoin: round; }
polyline { fill: none; stroke: #2a78d6; stroke-width: 2; stroke-linejoin: round; }
circle { fill: #2a78d6; }
</style>
<rect width="720" height="560" fill="#fff"/>
)";
constexpr double kPlotLeft = 90, kPlotRight = 690;

struct PlotPoint {
  double cost, value;
  double least = value, most = value;
};

// One of the charts, which share the axis of C.
class Panel {
 public:
  Panel(std::string_view title, std::vector<PlotPoint> points, double top, double bottom, bool counts)
      : points_(std::move(points)),
        x_{"C", std::log2(points_.front().cost) - 0.5, std::log2(points_.back().cost) + 0.5},
        y_{title, std::ranges::min(points_, {}, &PlotPoint::least).least,
           std::ranges::max(points_, {}, &PlotPoint::most).most},
        top_(top),
        bottom_(bottom) {
    const double least_margin = y_.most != 0 ? 1e-4 * std::abs(y_.most) : 0.01;
    const double margin = std::max(0.05 * (y_.most - y_.least), least_margin);
    y_.least = counts ? 0 : y_.least - margin;
    y_.most = counts ? std::max(1.05 * y_.most, 4.0) : y_.most + margin;
  }

  std::string draw(double best_cost) const {
    std::string highs, lows, line, dots;
    for (const PlotPoint& point : points_) {
      const double x = across(std::log2(point.cost));
      highs += fmt::format("{:.1f},{:.1f} ", x, down(point.most));
      lows.insert(0, fmt::format("{:.1f},{:.1f} ", x, down(point.least)));
      line += fmt::format("{:.1f},{:.1f} ", x, down(point.value));
      dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>C = {:g}: {:g}</title></circle>)",
                          x, down(point.value), point.cost, point.value);
    }
    return fmt::format(
        R"(<g><polygon class="spread" points="{0}{1}"/>{2}<line class="best" x1="{3:.1f}" x2="{3:.1f}" )"
        R"(y1="{4}" y2="{5}"/><polyline points="{6}"/>{7}</g>)"
        "\n",
        highs, lows, grid(), across(std::log2(best_cost)), top_, bottom_, line, dots);
  }

 private:
  double across(double log2_cost) const { return std::lerp(kPlotLeft, kPlotRight, x_.share(log2_cost)); }
  double down(double value) const { return std::lerp(bottom_, top_, y_.share(value)); }

  // Powers of ten, unless the range has too few.
  std::vector<double> labelled_costs() const {
    constexpr double kMostLabels = 10;
    const double first = std::ceil(x_.least * std::log10(2.0)), last = std::floor(x_.most * std::log10(2.0));
    std::vector<double> costs;
    if (last - first < 2) {
      for (const PlotPoint& point : points_) costs.push_back(point.cost);
      return costs;
    }
    const auto step = static_cast<int>(std::ceil((last - first + 1) / kMostLabels));
    for (auto power = static_cast<int>(first); power <= last; ++power) {
      if (power % step == 0) costs.push_back(std::pow(10.0, power));
    }
    return costs;
  }

  std::string grid() const {
    std::string svg =
        fmt::format(R"svg(<text transform="translate(20 {}) rotate(-90)" text-anchor="middle">{}</text>)svg",
                    (top_ + bottom_) / 2, y_.title);
    for (const double tick : y_.ticks()) {
      svg += fmt::format(R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>)"
                         R"(<text x="{3}" y="{2:.1f}" dy="4" text-anchor="end">{4:g}</text>)",
                         kPlotLeft, kPlotRight, down(tick), kPlotLeft - 6, tick);
    }
    for (const double cost : labelled_costs()) {
      svg += fmt::format(R"(<line x1="{0:.1f}" x2="{0:.1f}" y1="{1}" y2="{2}"/>)"
                         R"(<text x="{0:.1f}" y="{2}" dy="16" text-anchor="middle">{3:.4g}</text>)",
                         across(std::log2(cost)), top_, bottom_, cost);
    }
    return svg;
  }

  std::vector<PlotPoint> points_;
  Axis x_, y_;
  double top_, bottom_;
};

}  // namespace

std::string plot_search(const Search& search, std::string_view data_name) {
  const Candidate& best = search.best;
  std::vector<PlotPoint> scores, weights;
  for (const Candidate& tried : search.tried) {
    if (tried.insensitivity != best.insensitivity) continue;
    if (!std::isfinite(tried.score)) throw Error("a score is not finite, so there is no plot");
    PlotPoint& point = scores.emplace_back(PlotPoint{tried.cost, tried.score});
    for (const double score : tried.fold_scores) {
      point.least = std::fmin(point.least, score);
      point.most = std::fmax(point.most, score);
    }
    weights.push_back({tried.cost, tried.nonzero_weights});
  }
  // An L1 search begins with many models that are all 0. Two of them say as much.
  std::size_t empty = 0;
  while (empty + 2 < weights.size() && weights[empty + 2].value == 0 && weights[empty].cost < best.cost)
    ++empty;
  scores.erase(scores.begin(), scores.begin() + empty);
  weights.erase(weights.begin(), weights.begin() + empty);
  const std::string_view metric = describe(search.metric).title;
  std::string svg(kPlotHead);
  svg += fmt::format(
      R"(<text x="{0}" y="26" font-size="16">{1}</text><text x="{0}" y="46">Best C = {2:g}{3} (dashed), {4} {5:.4g}. )"
      R"(The band spans the {6} folds.</text><text x="{7}" y="550" text-anchor="middle">C</text>)"
      "\n",
      kPlotLeft, escaped(data_name), best.cost,
      best.insensitivity >= 0 ? fmt::format(", p = {:g}", best.insensitivity) : "", metric, best.score,
      best.fold_scores.size(), (kPlotLeft + kPlotRight) / 2);
  svg += Panel(metric, std::move(scores), 60, 330, /*counts=*/false).draw(best.cost);
  svg += Panel("weights that are not 0", std::move(weights), 370, 510, /*counts=*/true).draw(best.cost);
  return svg + "</svg>\n";
}

}  // namespace lgpu::cli
