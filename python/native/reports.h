#pragma once

#include <nanobind/nanobind.h>

#include "pumice/device.h"
#include "pumice/model.h"

namespace pumice::python {

/// Each makes the dataclass of the same meaning in `pumice._reports`.
nanobind::object report(const DeviceInfo& info);
nanobind::object report(const DeviceUsage& usage);
nanobind::object report(const GraphStats& stats);
nanobind::object report(const ValueInfo& value);
nanobind::object report(const MethodInfo& method);
nanobind::object report(const DispatchInfo& dispatch);
nanobind::object report(const TunedKernel& kernel);
nanobind::object report(const TuneReport& tuning);

template <typename Item>
nanobind::object report(const std::vector<Item>& items) {
  nanobind::list reports;
  for (const Item& item : items) reports.append(report(item));
  return nanobind::tuple(reports);
}

/// Text from a file may not be valid UTF-8.
nanobind::str decode(std::string_view text);

}  // namespace pumice::python
