/* Picks the options of qsub and sbatch out from among berth's own, and has the library translate them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "programs/berth/cli.h"

static bool is_pbs_resource(const char *word)
{
    return word[0] == '-' && (word[1] == 'l' || word[1] == 'L');
}

/* Without --local it is sbatch's. */
static bool is_array_for_slurm(char **words, const char *word)
{
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (strcmp(*words, "--local") == 0)
            return false;
    return strcmp(word, "--array") == 0 || strncmp(word, "--array=", strlen("--array=")) == 0;
}

berth_status choose_dialect(struct invocation *invocation, char **words,
                            bool (*is_own)(const char *word, bool *has_value))
{
    bool operand_left = invocation->command->operand != NULL;
    bool pbs = false;
    bool slurm = false;
    size_t count = 0;

    while (words[count])
        count++;
    for (size_t at = 0; at < count && strcmp(words[at], "--") != 0; at++) {
        bool has_value = false;

        if (!is_array_for_slurm(words, words[at]) && is_own(words[at], &has_value)) {
            at += has_value && words[at + 1] && words[at + 1][0] != '-';
        } else if (is_pbs_resource(words[at])) {
            pbs = true;
            at += !words[at][2];
        } else if (berth_sbatch_option_words(words[at])) {
            slurm = true;
            at += (size_t)berth_sbatch_option_words(words[at]) - 1;
        } else if (words[at][0] != '-' && !operand_left) {
            break;
        } else {
            operand_left &= words[at][0] == '-';
        }
    }
    if (pbs || invocation->command->dialect == BERTH_DIALECT_PBS)
        invocation->dialect = BERTH_DIALECT_PBS;
    else
        invocation->dialect = slurm ? BERTH_DIALECT_SLURM : BERTH_DIALECT_NONE;
    invocation->batch_options = calloc(count + 1, sizeof *invocation->batch_options);
    return invocation->batch_options ? BERTH_OK : fail_memory(&invocation->error);
}

/* The options of qsub that have no value. */
#define QSUB_SWITCHES "VhnzfIXx"

/* How many words an option of qsub takes; 0 for a long option. */
static int qsub_option_words(const char *word)
{
    const char *with_value = word + 1 + strspn(word + 1, QSUB_SWITCHES);

    if (word[1] == '-')
        return 0;
    return *with_value && !with_value[1] ? 2 : 1;
}

bool take_batch_option(struct invocation *invocation, char ***words)
{
    int count = 0;

    if (invocation->dialect == BERTH_DIALECT_PBS) {
        count = qsub_option_words(**words);
        invocation->interactive |= memchr(**words + 1, 'I', strspn(**words + 1, QSUB_SWITCHES)) != NULL;
    } else if (invocation->dialect == BERTH_DIALECT_SLURM) {
        count = berth_sbatch_option_words(**words);
    }
    for (int i = 0; i < count && **words; i++)
        invocation->batch_options[invocation->batch_option_count++] = *(*words)++;
    return count > 0;
}

void report_request_warnings(const struct invocation *invocation)
{
    const char *warning;

    for (size_t i = 0; !invocation->quiet && (warning = berth_request_warning(invocation->request, i)); i++)
        fprintf(stderr, "berth: warning: %s\n", warning);
}

berth_status read_request(struct invocation *invocation)
{
    if (!invocation->request_path && invocation->dialect == BERTH_DIALECT_NONE)
        return BERTH_OK;
    TRY(berth_request_translate(invocation->request, invocation->dialect, invocation->batch_options,
                                invocation->request_path, &invocation->error));
    if (!(invocation->command->takes & TAKES_SCRIPT))
        report_request_warnings(invocation);
    return BERTH_OK;
}
