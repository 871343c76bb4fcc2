/* Storage: a hold on a stack allocator, whose allocations travel together. */
#pragma once

#include "hold.h"

extern PyTypeObject StorageType;
