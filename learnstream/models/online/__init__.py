"""The default model: a Bayesian logistic regression that learns while it runs.

    logit = a trained model's logit, if there is one
          + the item's ease + the mean ease of its skills
          + weights · features of the student's own answers

`features` defines the features, and `predict` turns them into chances. `memory` says how a skill
fades. `update` takes in an answer, if `trust` admits it and within the limits that `influence`
sets. `parameters` holds what a course's students share, `rows` the layouts of all these, and
`model` the tuning and what a bundle stores.
"""
