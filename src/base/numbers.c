#include "base/numbers.h"

#include <stdlib.h>

static int by_value(const void *left, const void *right)
{
    return compare(*(const int *)left, *(const int *)right);
}

void sort_ascending(int *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, by_value);
}

/* Quickselect: leaves the `wanted` least values at the front. */
static void select_least(int64_t *values, int count, int wanted)
{
    int low = 0;
    int high = count - 1;

    while (low < wanted && wanted <= high) {
        int64_t pivot = values[low + (high - low) / 2];
        int left = low;
        int right = high;

        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                int64_t moved = values[left];
                values[left++] = values[right];
                values[right--] = moved;
            }
        }
        if (wanted <= right)
            high = right;
        else
            low = left;
    }
}

int64_t sum_of_least(int64_t *values, int count, int wanted)
{
    int64_t sum = 0;

    select_least(values, count, wanted);
    for (int i = 0; i < wanted && i < count; i++)
        sum += values[i];
    return sum;
}
