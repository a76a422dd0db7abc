search: genetic
survivors: niches
population: 20
generations: 200
crossover_rate: 0.5
mutation_rate: 0.1
