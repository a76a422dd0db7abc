# Principal components, and a search in which children replace their parents.
n_components: 16
survivors: children
