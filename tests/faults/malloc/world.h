/* Stands in for the clock, chance and the disk's syncs, so that each run of a scenario is alike, and quick.
 */
#pragma once

void world_reset(void);
void world_advance(int seconds);
