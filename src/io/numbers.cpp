#include "io/numbers.h"

#include <fast_float/fast_float.h>

#include <charconv>
#include <cmath>

namespace lgpu {
namespace {

// from_chars takes no plus sign.
std::string_view without_plus(std::string_view text) {
  return text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
}

std::optional<double> parse_hexadecimal(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  if (!text.starts_with("0x") && !text.starts_with("0X")) return std::nullopt;
  text.remove_prefix(2);
  if (text.starts_with('-')) return std::nullopt;
  double value = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value, std::chars_format::hex);
  if (error != std::errc() || end != last) return std::nullopt;
  return negative ? -value : value;
}

// Appends %g for the values that it prints without an exponent, unless the sixth digit is too close to call.
// Says whether it did. It takes about a third less time than to_chars().
bool append_six_digits(std::string& text, double value) {
  static constexpr std::array<double, 10> kPowers{1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};
  const double magnitude = std::abs(value);
  if (!(magnitude >= 1e-4 && magnitude < 999999)) return false;
  std::size_t decimals = 0;
  for (std::size_t i = 0; i + 1 < kPowers.size(); ++i) decimals += magnitude * kPowers[i] < 1e5 ? 1 : 0;
  const double shifted = magnitude * kPowers[decimals];  // off by less than 1e-9
  auto digits = static_cast<unsigned>(shifted);
  const double rest = shifted - digits;
  if (std::abs(rest - 0.5) < 1e-6) return false;
  digits += rest > 0.5 ? 1 : 0;
  for (; decimals > 0 && digits % 10 == 0; --decimals) digits /= 10;

  std::array<char, 16> buffer;
  char* const last = buffer.data() + buffer.size();
  char* first = last;
  for (std::size_t place = 0; place <= decimals || digits > 0; ++place, digits /= 10) {
    if (place == decimals && place > 0) *--first = '.';
    *--first = static_cast<char>('0' + digits % 10);
  }
  if (value < 0) *--first = '-';
  text.append(first, static_cast<std::size_t>(last - first));
  return true;
}

}  // namespace

std::optional<double> parse_double(std::string_view text) {
  text = without_plus(text);
  double value = 0;
  const char* last = text.data() + text.size();
  // Out of range is no error here: the value is then 0 or infinite, as strtod's.
  const auto [end, error] = fast_float::from_chars(text.data(), last, value);
  if (error != std::errc::invalid_argument && end == last) return value;
  return parse_hexadecimal(text);
}

std::optional<int> parse_int(std::string_view text) {
  text = without_plus(text);
  int value = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error != std::errc() || end != last) return std::nullopt;
  return value;
}

void append_double(std::string& text, double value, int digits) {
  if (digits == kShortDigits && append_six_digits(text, value)) return;
  std::array<char, 32> buffer;
  char* const first = buffer.data();
  char* const last = first + buffer.size();
  // Zero weights and class labels are most of what is written, and integers print much faster.
  constexpr double kAlwaysPlain = 1e6;
  const bool integer = digits >= kShortDigits && std::abs(value) < kAlwaysPlain &&
                       static_cast<int>(value) == value && !(value == 0 && std::signbit(value));
  const std::to_chars_result written =
      integer ? std::to_chars(first, last, static_cast<int>(value))
              : std::to_chars(first, last, value, std::chars_format::general, digits);
  text.append(first, static_cast<std::size_t>(written.ptr - first));
}

ScannedNumber scan_any_number(const char* text, const char* limit) {
  ScannedNumber number;
  const auto [end, error] = fast_float::from_chars(text, limit, number.value);
  number.end = end;
  if (error != std::errc() || !ends_token(*end)) {
    const std::string_view token = token_at(text);
    number = {text + token.size(), parse_double(token).value_or(NAN)};
  }
  return std::isfinite(number.value) ? number : ScannedNumber{};
}

}  // namespace lgpu
