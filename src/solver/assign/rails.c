/*
 * A GPU values the first NIC under its switch at 1, the second at 1/2, and so on. A pick is exchanged, for a
 * free device or for another task's, as long as that raises the total. A lone GPU that is left with no NIC is
 * then exchanged for one that can have one.
 */
#include "solver/assign/rails.h"

/* Divisible by the small numbers. */
enum { FULL_VALUE = 720720 };

struct dealer {
    const struct inventory *inventory;
    const struct choice *choices;
    struct picks *picks;
    struct holder {
        int task;
        struct pick *pick; /* NULL if the job has not picked the device */
    } * holders;           /* by device */
};

/* The outer switch counts twice as much as the inner one, so that no GPU is left without a NIC nearby. */
static int64_t value_of(const berth_machine *machine, const struct picks *picks)
{
    int64_t value = 0;

    for (int i = 0; i < picks->count; i++) {
        const struct device *gpu = &machine->devices[picks->item[i].device];
        int outer = 0;
        int inner = 0;

        for (int j = 0; j < picks->count && gpu->gpu != NONE && gpu->inner_switch != NONE; j++) {
            const struct device *nic = &machine->devices[picks->item[j].device];

            if (nic->gpu != NONE || nic->fabric != gpu->fabric)
                continue;
            value += 2 * FULL_VALUE / ++outer;
            if (nic->inner_switch == gpu->inner_switch)
                value += FULL_VALUE / ++inner;
        }
    }
    return value;
}

static int class_of(const struct inventory *inventory, int device)
{
    int device_class = inventory->device_class_count - 1;

    while (inventory->device_classes[device_class].first > device)
        device_class--;
    return device_class;
}

static bool is_as_near(const struct dealer *dealer, struct holder holder, int device)
{
    const struct inventory *inventory = dealer->inventory;
    const struct choice *choice = &dealer->choices[holder.task];

    return device_class_distance(inventory, choice, holder.pick->req, class_of(inventory, device)) ==
           device_class_distance(inventory, choice, holder.pick->req,
                                 class_of(inventory, holder.pick->device));
}

static int64_t value_of_both(const struct dealer *dealer, struct holder own, struct holder other)
{
    const berth_machine *machine = dealer->inventory->machine;

    return value_of(machine, &dealer->picks[own.task]) +
           (other.pick ? value_of(machine, &dealer->picks[other.task]) : 0);
}

static void exchange(const struct dealer *dealer, int device, int other)
{
    struct holder holder = dealer->holders[device];

    dealer->holders[device] = dealer->holders[other];
    dealer->holders[other] = holder;
    if (dealer->holders[device].pick)
        dealer->holders[device].pick->device = device;
    if (holder.pick)
        holder.pick->device = other;
}

static bool exchange_if_better(const struct dealer *dealer, struct holder own, int device)
{
    struct holder other = dealer->holders[device];
    int old = own.pick->device;

    if ((other.pick && (other.task == own.task || !is_as_near(dealer, other, old))) ||
        !is_as_near(dealer, own, device))
        return false;
    int64_t before = value_of_both(dealer, own, other);
    exchange(dealer, old, device);
    if (value_of_both(dealer, own, other) > before)
        return true;
    exchange(dealer, old, device);
    return false;
}

static bool improve(const struct dealer *dealer, struct holder own)
{
    const struct inventory *inventory = dealer->inventory;
    const struct device *devices = inventory->machine->devices;

    for (int i = 0; i < inventory->device_class_count; i++) {
        const struct device_class *device_class = &inventory->device_classes[i];
        int tried_switch = NONE;

        for (int device = device_class->first; device < device_class->first + device_class->count; device++) {
            int inner = devices[device].inner_switch;
            bool is_picked = dealer->holders[device].pick != NULL;

            /* Free devices of one class and one switch are all alike. */
            if (!inventory->device_free[device] || devices[device].gpu != NONE || inner == NONE ||
                inner == devices[own.pick->device].inner_switch || (!is_picked && inner == tried_switch))
                continue;
            tried_switch = is_picked ? tried_switch : inner;
            if (exchange_if_better(dealer, own, device))
                return true;
        }
    }
    return false;
}

/* NULL unless the task has one GPU and some other device. Several GPUs were picked for their links. */
static struct pick *only_gpu(const berth_machine *machine, const struct picks *picks)
{
    struct pick *found = NULL;

    for (int i = 0; i < picks->count; i++) {
        if (machine->devices[picks->item[i].device].gpu == NONE)
            continue;
        if (found)
            return NULL;
        found = &picks->item[i];
    }
    return picks->count > 1 ? found : NULL;
}

/* Whether the task has a NIC under the switch of a GPU, or can get one by an exchange. */
static bool finds_rail(const struct dealer *dealer, int task)
{
    const berth_machine *machine = dealer->inventory->machine;
    const struct picks *picks = &dealer->picks[task];

    for (int i = 0; i < picks->count && !value_of(machine, picks); i++)
        while (machine->devices[picks->item[i].device].gpu == NONE &&
               improve(dealer, (struct holder){task, &picks->item[i]}))
            continue;
    return value_of(machine, picks) > 0;
}

static void move_gpu_to_a_rail(const struct dealer *dealer, int task)
{
    const struct inventory *inventory = dealer->inventory;
    const berth_machine *machine = inventory->machine;
    const struct holder own = {task, only_gpu(machine, &dealer->picks[task])};

    if (!own.pick || value_of(machine, &dealer->picks[task]))
        return;
    int old = own.pick->device;
    for (int i = 0; i < inventory->device_class_count; i++) {
        const struct device_class *device_class = &inventory->device_classes[i];

        for (int device = device_class->first; device < device_class->first + device_class->count; device++) {
            if (!inventory->device_free[device] || dealer->holders[device].pick ||
                machine->devices[device].gpu == NONE || machine->devices[device].inner_switch == NONE ||
                !is_as_near(dealer, own, device))
                continue;
            exchange(dealer, old, device);
            if (finds_rail(dealer, task))
                return;
            exchange(dealer, old, device);
        }
    }
}

static bool has_switched_gpu(const berth_machine *machine, const struct picks *picks)
{
    for (int i = 0; i < picks->count; i++)
        if (machine->devices[picks->item[i].device].gpu != NONE &&
            machine->devices[picks->item[i].device].inner_switch != NONE)
            return true;
    return false;
}

void rails_deal(const struct inventory *inventory, const struct choice *choices, int count,
                struct picks *picks)
{
    const berth_machine *machine = inventory->machine;
    struct dealer dealer = {inventory, choices, picks, NULL};
    bool improved = false;

    for (int task = 0; task < count; task++)
        improved |= has_switched_gpu(machine, &picks[task]) || only_gpu(machine, &picks[task]);
    if (!improved || !(dealer.holders = arena_array(inventory->arena, struct holder, machine->device_count)))
        return;
    for (int task = 0; task < count; task++)
        for (int i = 0; i < picks[task].count; i++)
            dealer.holders[picks[task].item[i].device] = (struct holder){task, &picks[task].item[i]};
    while (improved) {
        improved = false;
        for (int task = 0; task < count; task++)
            for (int i = 0; i < picks[task].count && has_switched_gpu(machine, &picks[task]); i++)
                if (machine->devices[picks[task].item[i].device].gpu == NONE)
                    improved |= improve(&dealer, (struct holder){task, &picks[task].item[i]});
    }
    for (int task = 0; task < count; task++)
        move_gpu_to_a_rail(&dealer, task);
}
