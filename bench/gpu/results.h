#pragma once

// What each part of the benchmark hands in, and the targets that are judged over all parts. Parts run
// separately, so they meet as files in one folder: PART.md and PART.figures.

#include <string>
#include <string_view>
#include <vector>

namespace lgpu::kit {

// One measurement towards a target.
struct Figure {
  std::string target;
  double value = 0;
  bool estimate = false;
  double size = 1;  // of its data, as a share of that for which the target is set
};

struct Section {
  std::string markdown;
  std::vector<Figure> figures;
  bool passed = true;  // whether every row ran, and the product's models were good; speed plays no part
};

void save_section(const Section& section, const std::string& folder, std::string_view part);

// Of all parts that have been saved in the folder.
std::vector<Figure> load_figures(const std::string& folder);

// For a part's heading, as in ": 25% of the full size". Empty if the data is large enough.
std::string describe_size(double size);

// As in "70.0%".
std::string show_target(std::string_view name);

std::string table_of_targets(const std::vector<Figure>& figures);

}  // namespace lgpu::kit
