# Goes through every way of giving a demand's GPU pod sets their models, for the rules that depend on which it gets.

cdef enum:
    _MAX_MODEL_CHOICES = 64


cdef struct ModelChoices:
    const int32_t* table  # for each pod set a count, followed by that many models
    int32_t set_count
    int32_t number  # of the next choice
    int16_t models[MAX_POD_SETS]


cdef inline void begin_model_choices(
    const Core* s, const InternedDemand* demand, int32_t cluster, ModelChoices* choices
) noexcept nogil:
    cdef const int32_t* table = demand.predicates[EXACT].table
    cdef int32_t at = table[cluster_at(s, cluster).kind]
    choices.table, choices.set_count = table + max(at, 0), demand.gpu_set_count
    choices.number = _MAX_MODEL_CHOICES if at == NONE or is_barred_from(demand, cluster) else 0


cdef bint is_excluded_choice(
    const Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models
) noexcept nogil:
    """Tell whether matching found that the pod sets do not fit a cluster's nodes together with these models."""
    cdef const int32_t* table = demand.predicates[EXACT].table
    cdef int32_t i, _
    if demand.gpu_set_count < 2:
        return False
    table += table[cluster_at(s, cluster).kind]
    for _ in range(demand.gpu_set_count):
        table += table[0] + 1
    cdef const int32_t* choice = table + 1
    for _ in range(table[0]):
        i = 0
        while i < demand.gpu_set_count and choice[i] == models[i]:
            i += 1
        if i == demand.gpu_set_count:
            return True
        choice += demand.gpu_set_count
    return False


cdef bint next_model_choice(ModelChoices* choices) noexcept nogil:
    """Write the next choice to `models`, or return False. Its number has a digit for each pod set, lowest first."""
    cdef const int32_t* table = choices.table
    cdef int32_t i, rest = choices.number
    if choices.number == _MAX_MODEL_CHOICES:
        return False
    for i in range(choices.set_count):
        choices.models[i], rest = <int16_t>table[1 + rest % table[0]], rest // table[0]
        table += table[0] + 1
    choices.number += 1
    return rest == 0
