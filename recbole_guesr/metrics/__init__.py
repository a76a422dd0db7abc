"""The metrics that the plugin adds to RecBole's table of them, or corrects there."""

from recbole.evaluator import register

from recbole_guesr.metrics import lists, ratings

METRICS = (
    ratings.UserMAE,
    ratings.RatingPrecision,
    ratings.RatingRecall,
    lists.ItemCoverage,
    lists.AveragePopularity,
    lists.ShannonEntropy,
    lists.GiniIndex,
    lists.TailPercentage,
)


def install() -> None:
    for metric in METRICS:
        name = metric.__name__.lower()
        register.metrics_dict[name] = metric
        register.metric_information[name] = metric.metric_need
        register.metric_types[name] = metric.metric_type
        if metric.smaller and name not in register.smaller_metrics:
            register.smaller_metrics.append(name)
