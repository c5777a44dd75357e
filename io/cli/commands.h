/* The subcommands of `corerun`. Their operands are settings->arguments. */
#pragma once

#include "io/settings/settings.h"

/* These three print their verdict; `*passed` is false if a file or this machine cannot run, or the spikes
 * differ. */
cr_status cr_command_doctor(const cr_settings *settings, bool *passed, cr_error *err);
cr_status cr_command_check(const cr_settings *settings, bool *passed, cr_error *err);
cr_status cr_command_compare(const cr_settings *settings, bool *passed, cr_error *err);

cr_status cr_command_tune(const char *capability, const char *nvrtc, cr_error *err);
cr_status cr_command_info(const cr_settings *settings, cr_error *err);
cr_status cr_command_compile(const cr_settings *settings, const cr_exchange *exchange, cr_error *err);
cr_status cr_command_convert(const cr_settings *settings, const cr_exchange *exchange, cr_error *err);
