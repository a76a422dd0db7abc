n_components: 16
survivors: children
