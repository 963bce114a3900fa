#include "solver/count/simplex.h"

#include <string.h>

/* Eight operations on doubles are about one step's work. */
enum { OPERATIONS_PER_STEP = 8 };

static double *inverse_row(const struct simplex *simplex, int row)
{
    return &simplex->inverse[(ptrdiff_t)row * simplex->rows];
}

static double times_column(const double *vector, const struct column *column)
{
    double sum = 0;

    for (int i = 0; i < column->term_count; i++)
        sum += vector[column->terms[i].row] * (double)column->terms[i].value;
    return sum;
}

/* Each row is eased by another tiny amount, so that pivots do not tie and go round in circles. */
static double easing(const struct simplex *simplex, int row)
{
    return SIMPLEX_EPSILON * (1 + (double)row / simplex->rows);
}

bool simplex_init(struct simplex *simplex, const struct inventory *inventory, int rows, int cost_rows)
{
    struct arena *arena = inventory->arena;

    *simplex = (struct simplex){.inventory = inventory,
                                .rows = rows,
                                .cost_rows = cost_rows,
                                .needed = arena_array(arena, double, rows),
                                .basis = arena_array(arena, int, rows),
                                .values = arena_array(arena, double, rows),
                                .inverse = arena_array(arena, double, rows *rows),
                                .prices = arena_array(arena, double, rows),
                                .entering = arena_array(arena, double, rows)};
    return !arena->failed;
}

static void express_in_basis(struct simplex *simplex, const struct column *column)
{
    for (int row = 0; row < simplex->rows; row++)
        simplex->entering[row] = times_column(inverse_row(simplex, row), column);
}

/* The column in `entering` takes the place of the variable that is basic in the row `leaving`. */
static void pivot(struct simplex *simplex, int leaving, int column)
{
    double *pivot_row = inverse_row(simplex, leaving);
    double scale = 1 / simplex->entering[leaving];
    int64_t changed = 4;

    for (int i = 0; i < simplex->rows; i++)
        pivot_row[i] *= scale;
    simplex->values[leaving] *= scale;
    simplex->basis[leaving] = column;
    for (int row = 0; row < simplex->rows; row++) {
        double factor = simplex->entering[row];
        double *other = inverse_row(simplex, row);

        if (row == leaving || factor == 0)
            continue;
        for (int i = 0; i < simplex->rows; i++)
            other[i] -= factor * pivot_row[i];
        simplex->values[row] -= factor * simplex->values[leaving];
        changed++;
    }
    inventory_spend(simplex->inventory,
                    changed * simplex->rows / OPERATIONS_PER_STEP + simplex->column_count / 2);
}

void simplex_add(struct simplex *simplex, struct column column)
{
    struct arena *arena = simplex->inventory->arena;
    struct column *columns = arena_grow(arena, simplex->columns, simplex->column_count, sizeof column);

    column.terms = arena_copy(arena, column.terms, (size_t)column.term_count, sizeof *column.terms);
    if (!columns || !column.terms)
        return;
    simplex->columns = columns;
    columns[simplex->column_count++] = column;
}

void simplex_start(struct simplex *simplex, const int64_t *needed)
{
    simplex->columns = NULL;
    simplex->column_count = simplex->limited = 0;
    memset(simplex->inverse, 0, (size_t)simplex->rows * (size_t)simplex->rows * sizeof(double));
    inventory_spend(simplex->inventory, (int64_t)simplex->rows * simplex->rows / OPERATIONS_PER_STEP);
    for (int row = 0; row < simplex->rows; row++) {
        simplex->needed[row] = row < simplex->cost_rows ? 0 : (double)needed[row];
        simplex->values[row] = row < simplex->cost_rows ? 0 : easing(simplex, row) - simplex->needed[row];
        simplex->basis[row] = NONE;
        inverse_row(simplex, row)[row] = -1;
    }
    for (int row = simplex->cost_rows; row < simplex->rows; row++) {
        const struct term terms[] = {{row, 1}, {0, -1}};
        const struct column shortfall = {terms, LENGTH(terms), NULL};

        if (needed[row] <= 0)
            continue;
        simplex_add(simplex, shortfall);
        express_in_basis(simplex, &shortfall);
        pivot(simplex, row, simplex->column_count - 1);
    }
}

/* The row that first reaches 0 as the column in `entering` grows, or NONE. */
static int find_leaving(const struct simplex *simplex)
{
    int leaving = NONE;
    double least = 0;

    for (int row = 0; row < simplex->rows; row++) {
        if ((row >= simplex->limited && row < simplex->cost_rows) || simplex->entering[row] < SIMPLEX_EPSILON)
            continue;
        double ratio = MAX(simplex->values[row], 0) / simplex->entering[row];
        if (leaving == NONE || ratio < least) {
            leaving = row;
            least = ratio;
        }
    }
    return leaving;
}

/* Sets the prices, and expresses the column or slack that lowers the cost fastest. False if none does. */
static bool find_entering(struct simplex *simplex, int *column)
{
    double best = SIMPLEX_EPSILON;
    struct term slack = {NONE, -1};

    *column = NONE;
    for (int row = 0; row < simplex->rows; row++) {
        simplex->prices[row] = -inverse_row(simplex, simplex->limited)[row];
        if (-simplex->prices[row] > best) {
            best = -simplex->prices[row];
            slack.row = row;
        }
    }
    for (int i = 0; i < simplex->column_count; i++) {
        double gain = times_column(simplex->prices, &simplex->columns[i]);

        if (gain > best) {
            best = gain;
            *column = i;
        }
    }
    if (*column == NONE && slack.row == NONE)
        return false;
    express_in_basis(simplex,
                     *column == NONE ? &(struct column){&slack, 1, NULL} : &simplex->columns[*column]);
    return true;
}

bool simplex_minimise(struct simplex *simplex)
{
    int column;

    while (inventory_spend(simplex->inventory, 1)) {
        if (!find_entering(simplex, &column))
            return true;
        int leaving = find_leaving(simplex);
        /* No cost is negative, so only rounding can make one seem to fall without end. */
        if (leaving == NONE)
            return false;
        pivot(simplex, leaving, column);
    }
    return false;
}

double simplex_cost(const struct simplex *simplex)
{
    return -simplex->values[simplex->limited];
}

double simplex_dual_cost(const struct simplex *simplex)
{
    double sum = 0;

    for (int row = 0; row < simplex->rows; row++)
        sum += simplex->prices[row] * simplex->needed[row];
    return sum;
}

void simplex_limit(struct simplex *simplex, double limit)
{
    int row = simplex->limited;

    limit = MAX(limit, simplex_cost(simplex));
    simplex->needed[row] = -limit;
    simplex->values[row] += limit + easing(simplex, row);
    simplex->limited++;
}
