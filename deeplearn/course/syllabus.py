"""The course on one page, made from what each lab says about itself."""

from pathlib import Path

from deeplearn.course.lab import labs


def syllabus(folder: Path | None = None) -> str:
    """Return a Markdown table of the labs in `folder`, by default those that come with deeplearn."""
    course = labs(folder)
    lines = [
        "# Syllabus",
        "",
        f"Labs: {len(course)}. Working time: about {sum(lab.minutes for lab in course) / 60:.0f} hours, by estimate.",
        "`deeplearn labs syllabus` writes this page from the labs themselves.",
        "",
        "| Place | Lab | Question | Aim | Minutes |",
        "| --- | --- | --- | --- | --- |",
    ]
    for lab in course:
        row = [str(lab.place), f"`{lab.name}`", lab.question, lab.aim, str(lab.minutes)]
        lines.append("| " + " | ".join(text.replace("|", r"\|") for text in row) + " |")
    return "\n".join(lines)
