#pragma once

#include "pumice/capabilities.h"
