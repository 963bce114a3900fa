#include "compat/pod/quantity.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "util/numbers.h"
#include "util/range.h"
#include "util/size.h"

/* digits x 10^tens x 2^twos */
struct quantity {
    int64_t digits;
    int tens, twos;
};

/* Digits past the seventeenth only round up. */
static bool scan_digits(const char **cursor, struct quantity *quantity)
{
    const int64_t full = INT64_C(10000000000000000);
    bool fraction = false;
    bool any = false;
    bool lost = false;

    for (*cursor += **cursor == '+'; isdigit((unsigned char)**cursor) || (**cursor == '.' && !fraction);
         ++*cursor) {
        if (**cursor == '.') {
            fraction = true;
        } else if (quantity->digits < full) {
            quantity->digits = quantity->digits * 10 + (**cursor - '0');
            quantity->tens -= fraction;
        } else {
            lost |= **cursor != '0';
            quantity->tens += !fraction;
        }
        any |= **cursor != '.';
    }
    quantity->digits += lost;
    return any;
}

static bool read_suffix(const char *suffix, struct quantity *quantity)
{
    static const char decimal[] = "num kMGTPE";
    static const char binary[] = "KMGTPE";
    int64_t exponent;

    if (!*suffix)
        return true;
    if (!suffix[1] && *suffix != ' ' && strchr(decimal, *suffix)) {
        quantity->tens += 3 * (int)(strchr(decimal, *suffix) - strchr(decimal, ' '));
        return true;
    }
    if (strcmp(suffix + 1, "i") == 0 && strchr(binary, *suffix)) {
        quantity->twos = 10 * (int)(strchr(binary, *suffix) - binary + 1);
        return true;
    }
    const char *digits = suffix + 1 + (suffix[1] == '-' || suffix[1] == '+');
    if (tolower((unsigned char)*suffix) != 'e' || !number_scan(&digits, &exponent) || *digits ||
        exponent > 99)
        return false;
    quantity->tens += (int)(suffix[1] == '-' ? -exponent : exponent);
    return true;
}

/* False if it is too large. */
static bool evaluate(struct quantity quantity, int64_t *value)
{
    const int64_t largest = MAX_SIZE;
    unsigned __int128 exact = (unsigned __int128)quantity.digits << quantity.twos;

    for (; quantity.tens < 0; quantity.tens++)
        exact = (exact + 9) / 10;
    for (; quantity.tens > 0 && exact <= (uint64_t)largest; quantity.tens--)
        exact *= 10;
    *value = (int64_t)exact;
    return exact <= (uint64_t)largest;
}

/* kubectl reads YAML 1.1, in which 010 is 8. */
static bool is_octal(const struct doc *doc)
{
    const char *text = doc->text;

    return doc->bare && text && *text == '0' && !text[strspn(text, "01234567")] &&
           strlen(text + strspn(text, "0")) > 1;
}

static berth_status read_quantity(const struct doc *doc, int tens, int64_t *value, berth_error *error)
{
    struct quantity quantity = {.tens = tens};
    char text[128];

    if (!doc)
        return BERTH_OK;
    if (is_octal(doc))
        return doc_fail(doc, error, "Kubernetes would read %s as octal; leave out the leading zero",
                        doc_found(doc).text);
    bool whole = doc->text && snprintf(text, sizeof text, "%s", doc->text) < (int)sizeof text;
    /* The API server trims blanks too. */
    const char *cursor = whole ? word_trim(text) : NULL;
    if (!cursor || !scan_digits(&cursor, &quantity) || !read_suffix(cursor, &quantity))
        return doc_expected(doc, error, "a Kubernetes quantity such as 2, 500m, 128Mi or 1G");
    return evaluate(quantity, value) ? BERTH_OK : doc_expected(doc, error, "at most 1Pi");
}

berth_status field_milliquantity(const struct doc *doc, int64_t *thousandths, berth_error *error)
{
    return read_quantity(doc, 3, thousandths, error);
}

berth_status field_quantity(const struct doc *doc, int64_t *units, berth_error *error)
{
    return read_quantity(doc, 0, units, error);
}
