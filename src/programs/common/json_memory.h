/* Jansson's parser may misread its input or overrun a buffer if an allocation fails inside it. */
#pragma once

/*
 * From now on, a failed allocation in Jansson ends the process with a message and status 1. The setting is
 * global, so it is for programs only, and not for the library or a plugin.
 */
void exit_if_json_lacks_memory(void);
