#include "inject/repairs.h"
