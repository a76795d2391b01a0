# Model-written. Under generation, each instruction of a choice task is followed by its entry of `asking_for_a_label`.
asking_for_a_label:
  - Reply with the mark of one option, in parentheses.
  - Name the option that fits by its bracketed mark.
  - Exactly one option is right; give its mark as it is printed.
  - Start your reply with the mark of the best option.
  - Pick one of the listed options and quote its mark, brackets included.

example:
  - "Which of these is a colour? Options: (A) purple; (B) ladder; (C) Tuesday."
  - (A) purple

questions:
  pick_caption: Which caption belongs to this picture?
  claim: Does the evidence bear out the claim?

instructions:
  classify: &picture
    - Let the picture decide each answer.
    - You will be asked about the picture above.
    - Look closely before you reply.
    - Go by what the picture shows.
    - Keep the picture in view as you read on.
  objects: *picture
  vqa: *picture
  clevr: *picture
  pick_caption: *picture
  knowledge: &with_text
    - A question may come with further text; weigh it together with the picture.
    - Both the picture and the labelled text bear on what is asked.
    - Read all the text, and look closely before you reply.
    - Go by what the picture shows and what the text adds.
    - Keep the picture in view as you read each question and its notes.
  from_rationale: *with_text
  claim: *with_text
  pick_rationale:
    - Where an answer is already given, say why it holds for the picture.
    - You will be asked for the reason behind an answer about the picture.
    - Look closely, then justify the stated answer.
    - Go by the picture to account for the answer that is given.
    - Keep the picture in view, and find the grounds for the stated answer.
  dialog:
    - We will talk about this picture, one question at a time.
    - Later questions may lean on earlier ones, and all concern the picture.
    - Look closely, and remember what has been said so far.
    - Go by what the picture shows and by our earlier turns.
    - Keep the picture in view for the whole of this chat.
  scene_text: &reading
    - The answer is written in the picture; copy it exactly.
    - You will be asked about words that appear in the picture.
    - Read the picture closely, then reply in a few words.
    - Go by the lettering that the picture shows.
    - Spell your reply just as it is spelled in the picture.
  text_vqa: *reading
  disaster:
    - Which kind of emergency, if any, was photographed here?
    - If this scene shows a calamity, what sort is it?
    - How would a relief agency classify this scene?
    - What, if anything, has struck the place in this picture?
    - Under which type of disaster should this photograph be filed?
  region:
    - A red frame is drawn on the picture. What is inside it?
    - Which phrase singles out the thing outlined in red?
    - How would you refer to what the red outline encloses?
    - Say what the red rectangle surrounds.
    - What does the red frame point out?
  match_text:
    - Someone captioned this picture "{}". Is that caption true to it?
    - 'Here is a sentence: "{}". Was it written about this picture?'
    - Would "{}" be a fair thing to print under this picture?
    - Read "{}". Is that what you see?
    - Is "{}" an accurate account of this scene?
  select_text:
    - Which sentence was written about this picture?
    - What would you print under this picture?
    - What is a true account of this scene?
    - Which caption is faithful to what you see?
    - How is this picture best put into words?
  step:
    - This picture comes from a guide titled "{}". Which step does it show?
    - A how-to on "{}" has this illustration. What is the reader told to do here?
    - The goal is "{}". What is being done at the pictured stage?
    - In instructions for "{}", which line goes with this picture?
    - Someone is working through "{}". Where have they got to?
  entail:
    - Judging from the picture alone, must "{}" be true?
    - Take the picture as the premise. Does "{}" follow?
    - Someone states "{}". Does the picture prove them right?
    - Is the picture enough to establish "{}"?
    - Given what you see, is it the case that "{}"?
  caption:
    - Caption this picture in a single line.
    - In one plain sentence, what is going on here?
    - Tell someone who cannot see this picture what it shows, briefly.
    - What short line would you print under this picture?
    - Put this scene into a dozen words or so.
  text_caption:
    - Caption this picture in a single line that quotes the writing in it.
    - In one plain sentence, what is shown here, and what does the lettering say?
    - Tell someone who cannot see this picture what it shows and what is written on it, briefly.
    - What short line, citing its visible words, would you print under this picture?
    - Put this scene and its lettering into a dozen words or so.
