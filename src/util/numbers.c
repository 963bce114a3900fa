#include "util/numbers.h"

#include <stdlib.h>

struct number_text number_text(int64_t number)
{
    struct number_text written = {"-"};
    uint64_t size = number < 0 ? -(uint64_t)number : (uint64_t)number;
    int end = (number < 0) + 1;

    for (uint64_t rest = size; rest >= 10; rest /= 10)
        end++;
    do
        written.text[--end] = (char)('0' + size % 10);
    while (size /= 10);
    return written;
}

static int by_value(const void *left, const void *right)
{
    return compare(*(const int *)left, *(const int *)right);
}

void sort_ascending(int *values, int count)
{
    int sorted = 1;

    while (sorted < count && values[sorted - 1] <= values[sorted])
        sorted++;
    if (sorted < count)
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
