#include "base/embedded.h"

#include <gtest/gtest.h>

#include "pumice/error.h"

namespace pumice {

TEST(EmbeddedShader, UnknownNameIsAnError) { EXPECT_THROW(embedded_shader("absent.glsl"), Error); }

}  // namespace pumice
