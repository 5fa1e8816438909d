/* Measures a device by running small models on it. */
#pragma once

#include "common/exec/device.h"

/* `speed` is all zeros or the last result, and stays as it was if this fails. The rate of nodes
 * belongs to the runtime, so it is measured only the first time. */
status probe_by_model(device *d, device_speed *speed, error *err);
