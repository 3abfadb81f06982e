#include "revenant/export/nam/description.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "revenant/export/nam/architectures.h"
#include "revenant/export/nam/limits.h"

namespace revenant::nam {
namespace {

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"WaveNet", build_wavenet},
    {"LSTM", build_lstm},
    {"ConvNet", build_convnet},
    {"Linear", build_linear},
    {"SlimmableContainer", nullptr},
});

constexpr std::string_view kSampleRate = "sample_rate";

void check_version(const Field& version) {
  constexpr std::array<std::string_view, 3> kSeries = {"0.5.", "0.6.", "0.7."};
  constexpr std::string_view kExpected = "a version from '0.5.0' to '0.7.x'";
  if (!version.is<std::string>()) version.expected(kExpected);
  const std::string_view spelling = version.string();
  const auto is_in = [&](std::string_view series) {
    return spelling.starts_with(series) && spelling.size() > series.size() &&
           spelling.find_first_not_of("0123456789", series.size()) == std::string_view::npos;
  };
  if (std::ranges::none_of(kSeries, is_in)) version.expected(kExpected, ErrorKind::kUnsupported);
}

// Whole numbers have no point and no exponent.
std::string spell(double number) {
  constexpr double kLargestWhole = 1e15;
  const bool is_whole = number == std::floor(number) && std::abs(number) < kLargestWhole;
  return is_whole ? text(static_cast<int64_t>(number)) : text(number);
}

std::optional<double> read_sample_rate(const Field& field, const Description* outer) {
  constexpr double kUnknown = -1;
  const std::optional<double> outer_rate = outer != nullptr ? outer->sample_rate : std::nullopt;
  if (!field.is_present() || field.number() == kUnknown) return outer_rate;
  const double rate = field.number();
  if (rate <= 0) field.expected("a positive number");
  if (rate > static_cast<double>(kSampleRateLimit.most)) {
    field.expected(text("at most ", kSampleRateLimit.most, " ", kSampleRateLimit.what),
                   ErrorKind::kLimit);
  }
  if (outer_rate && rate != *outer_rate)
    field.expected(text(spell(*outer_rate), ", the rate of the model around it"));
  return rate;
}

// Lists and objects, such as the training settings, are left out.
std::map<std::string, std::string> read_metadata(const Field& metadata) {
  std::map<std::string, std::string> notes;
  for (const auto& [key, value] : metadata.members()) {
    if (!value.is_present() || key == kSampleRate) continue;
    const bool is_level =
        key == "loudness" || key == "input_level_dbu" || key == "output_level_dbu";
    if (value.is<int64_t>() || value.is<double>() || is_level) {
      notes[key] = spell(value.number());
    } else if (value.is<bool>()) {
      notes[key] = text(value.flag());
    } else if (value.is<std::string>()) {
      notes[key] = value.string();
    }
  }
  return notes;
}

Description largest_submodel(const Description& container) {
  const std::vector<Field> submodels = container.config["submodels"].items(kSubmodelLimit);
  double previous = -std::numeric_limits<double>::infinity();
  for (const Field& submodel : submodels) {
    const Field size = submodel["max_value"];
    if (size.number() <= previous)
      size.expected(text("more than ", previous, ", since the submodels ascend"));
    previous = size.number();
  }
  Description largest = describe_model(submodels.back()["model"], &container);
  for (const auto& [key, value] : container.metadata) largest.metadata[key] = value;
  return largest;
}

}  // namespace

Description describe_model(const Field& model, const Description* outer) {
  if (!model.is<Json::Object>()) model.expected("a model");
  const int64_t depth = outer != nullptr ? outer->depth + 1 : 1;
  model.check(kDepthLimit, depth);
  check_version(model["version"]);
  Description description{
      .architecture = &model["architecture"].one_of(kArchitectures),
      .config = model["config"],
      .weights = model["weights"],
      .depth = depth,
      .sample_rate = read_sample_rate(model[kSampleRate], outer),
      .metadata = read_metadata(model["metadata"]),
  };
  if (!description.config.is<Json::Object>()) description.config.expected("an object");
  if (description.sample_rate)
    description.metadata[std::string(kSampleRate)] = spell(*description.sample_rate);
  return description.architecture->build != nullptr ? description : largest_submodel(description);
}

}  // namespace revenant::nam
