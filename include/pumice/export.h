#pragma once

#if !defined(_WIN32)
#define PUMICE_API __attribute__((visibility("default")))
#elif defined(PUMICE_BUILDING_LIBRARY)
#define PUMICE_API __declspec(dllexport)
#else
#define PUMICE_API
#endif
