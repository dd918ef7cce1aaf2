/* How a program came by the right to change the host's network. */
#pragma once

#include "lib/base/error.h"

/* Fails, with FAULT_USAGE and what to do, if the running program's file gives a privilege to every
 * user who runs it. */
bool privilege_check_program(struct error *error);
