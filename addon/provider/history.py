"""What one vendor demands of a conversation beyond its protocol's rules."""

from crosswire.addon.provider.profile import Profile
from crosswire.translation.editor import RequestEditor


def fit(editor: RequestEditor, profile: Profile, *, translated: bool) -> None:
    if profile.stale_reasoning:
        editor.drop_reasoning(
            is_stale=lambda signature: hash(signature) in profile.stale_reasoning,
            loss="the provider rejected this earlier reasoning",
        )
    if profile.rejected_images or profile.suspect_images:
        editor.replace_earlier_images(
            is_rejected=lambda digest: digest in profile.rejected_images or digest in profile.suspect_images[-1:],
            marker="[The image here was left out: the provider rejected it.]",
            loss="the provider rejected an earlier image, so a marker stands for it",
        )
    if profile.target.reasoning_echo == "always":
        editor.add_reasoning_to_tool_calls()
    if not profile.developer_role and not translated:  # A translation writes no developer messages.
        editor.rename_developer_role()
    if profile.stand_in_signature:
        editor.sign_tool_calls(profile.stand_in_signature)
    if profile.files_as_images:
        editor.send_files_as_images()
    if not profile.media_in_results:
        editor.move_media_out_of_results()
    if not profile.repeated_user:
        editor.merge_repeated_user_turns()
    if not profile.user_after_tool:
        editor.answer_tool_results()
    if profile.marks_prefill:
        editor.mark_prefill()
