// What the console says for each of the API's codes.

export const REASONS = {
  below_threshold: "Released: reasoning is not expected to gain enough for its tokens.",
  gave_up: "Released although it is probably wrong: reasoning is unlikely to help, and the operator allows giving up.",
  budget: "Released only because the budget for slow calls is running short.",
  above_threshold: "Held back: more work is expected to be worth its tokens.",
  no_draft: "No draft is made: the controller saves by stopping the reasoning early.",
  likely_wrong: "Held back whatever its score: it is more likely wrong than right.",
  unfamiliar: "The question is unlike those that the controller was fitted on, so no score can be trusted and the slow stage answers.",
  unreadable_draft: "Held back whatever its score: it holds no whole answer.",
  missing_evidence: "Held back: the worker sent too little to score it by.",
  too_long: "The question is too long for the fast model, so the slow stage answers.",
  fast_failed: "The fast worker failed, so the slow stage answers.",
  no_controller: "There is no controller, so the slow stage answers.",
  always_slow: "This controller releases no drafts, so the slow stage answers.",
  forced: "You chose the route, so the controller had no say.",
  shadow: "In shadow mode the slow stage always answers.",
  passthrough: "The controller does not cover this kind of request, so the slow stage answers.",
};

export const PHASES = {
  learning: "learning",
  saving: "saving",
  backed_off: "backed off",
  not_paying: "does not pay",
  always_slow: "always slow",
};

export const SCORE = "The score is what reasoning is expected to gain for its tokens, from -1 to 1. A draft can be released only below the threshold.";

// A piece of evidence that a task of the user's own adds is shown by its name alone.
export const EVIDENCE = {
  confidence: "The typical probability of the draft's tokens.",
  weakest_token: "The probability of its least likely token.",
  mean_margin: "How far the chosen token led the next best, in logits.",
  format_penalty: "From 0 for a clearly stated answer to 1 for none.",
  repetition: "The share of the draft that repeats itself.",
  agrees_with_earlier: "The share of earlier drafts with the same answer.",
  answer_derived: "1 if the answer follows from the question's numbers.",
  answer_fractional: "1 if whole numbers led to a fraction.",
  numbers_left_over: "Numbers in the question that the answer does not need.",
  numbers_unused: "Numbers in the question that the working never mentions.",
  operation_suits_wording: "1 if the operation behind the answer fits the question's words.",
  sum_holds: "1 if the question is a plain sum and the answer is its value.",
  wrong_sums: "Sums in the working that are wrong.",
};

export const ENDINGS = {
  finished: "Finished by itself",
  length: "Unfinished: cut off by the token cap",
  answered: "Stopped early, as the answer had settled,",
  gave_up: "Stopped early, as more thought would not help,",
};

export const PROMISES = {
  certified: "Nobody has checked this answer. The certificate is about the routing: over many requests like its pool's, it loses no more than the controller's limit against always reasoning.",
  uncertified: "Nobody has checked this answer, and no certificate covers how it was routed.",
};
