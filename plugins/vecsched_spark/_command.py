"""A `spark-submit` command line, alone or in a shell script."""

import re
import shlex
from collections.abc import Iterator

from vecsched import InvalidInput
from vecsched.demand import Context, Field, Workload
from vecsched_spark._conf import Conf
from vecsched_spark._masters import Application, workload_of_application

# Each of these options wins over `--conf` for its key, wherever it stands.
_KEYS = {
    "--master": "spark.master",
    "--deploy-mode": "spark.submit.deployMode",
    "--name": "spark.app.name",
    "--driver-cores": "spark.driver.cores",
    "--driver-memory": "spark.driver.memory",
    "--executor-cores": "spark.executor.cores",
    "--executor-memory": "spark.executor.memory",
    "--num-executors": "spark.executor.instances",
    "--total-executor-cores": "spark.cores.max",
}
_FILES_OF_SETTINGS = ("--properties-file", "--extra-properties-file")
# Every option must be known, since only that tells an option's value from the application's file.
_WITH_VALUE = (
    *_KEYS,
    *_FILES_OF_SETTINGS,
    *("--conf", "-c", "--class", "--jars", "--files", "--py-files", "--archives", "--queue", "--remote"),
    *("--packages", "--exclude-packages", "--repositories", "--proxy-user", "--principal", "--keytab"),
    *("--driver-class-path", "--driver-java-options", "--driver-library-path", "--driver-default-class-path"),
)
_SWITCHES = ("--supervise", "--verbose", "-v", "--load-spark-defaults")
_COMMAND = re.compile(r"(?:^|[\s/\"'])spark[23]?-submit[\"']?(?=\s|$)")
_COMMENT = re.compile(r"(?:^|\s)#")
_NOT_RUN = re.compile(r"\s*(?:echo|printf|which|type|command -v)\s")
_LANGUAGES = {"py": "python", "r": "r", "jar": "scala"}
# A word processor puts these in place of one or two hyphens.
_DASHES = ("-", "\N{EN DASH}", "\N{EM DASH}")


def spark_submit(text: str, context: Context) -> Workload:
    """Return the workload of the one `spark-submit` command in a text. Nothing is run or expanded."""
    commands = list(_commands(text))
    if not commands:
        raise InvalidInput("there is no spark-submit command here. Start a line with spark-submit.")
    if len(commands) > 1:
        raise InvalidInput(f"line {commands[1][0]}: this is a second spark-submit. Give each on its own.")
    line, arguments = commands[0]
    try:
        return _read(_words(arguments), context)
    except InvalidInput as error:
        raise InvalidInput(f"line {line}: {error}" if "\n" in text.rstrip() else str(error)) from None


def _commands(text: str) -> Iterator[tuple[int, str]]:
    """Yield the number of the first line of each command, and what follows the program's name."""
    lines = enumerate(text.splitlines(), 1)
    for number, line in lines:
        if line.lstrip().startswith("#"):
            continue
        parts = [line.rstrip()]
        while parts[-1].endswith("\\"):
            parts[-1] = parts[-1][:-1]
            parts.append(next(lines, (0, ""))[1].rstrip())
        whole = "".join(parts)
        match = _COMMAND.search(whole)
        if match and not _COMMENT.search(whole, 0, match.end()) and not _NOT_RUN.match(whole):
            yield number, whole[match.end() :]


def _words(arguments: str) -> Iterator[str]:
    lexer = shlex.shlex(arguments, posix=True)
    # To a shell, the # in `--archives env.tar.gz#env` does not start a comment.
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        for word in lexer:
            if word.startswith("#") or word in (";", "&", "&&", "|", "||"):
                return
            yield word
    except ValueError:
        raise InvalidInput("a quote in the command is not closed. Close it on the same line.") from None


def _read(words: Iterator[str], context: Context) -> Workload:
    options, settings, file = _read_options(words)
    if "--remote" in options:
        raise InvalidInput(
            "--remote uses a Spark Connect server, and starts no executors. Count that server."
        )
    for option in _FILES_OF_SETTINGS:
        if option in options:
            context.note(f"The settings in the {option} are not read. Give those that count with --conf.")
    if late := [option for word in words if (option := word.partition("=")[0]) in (*_KEYS, "--conf")]:
        if "$" in file and "." not in file:
            raise InvalidInput(f"the variable {file!r:.80} may hold options. Write its value instead.")
        context.note(f"{late[0]} comes after the application's file, so Spark does not read it.")
    language = "scala" if "--class" in options else None
    language = _LANGUAGES.get(file.rstrip(";").rpartition(".")[2].lower(), language)
    if language is None:
        context.note("The application's file does not tell its language, so it is counted as Scala.")
    conf = Conf(
        Field({"--conf": settings})["--conf"], {key: Field(options).get(name) for name, key in _KEYS.items()}
    )
    app = Application(conf, language or "scala", kubernetes_mode="client", bases={})
    return workload_of_application(app, context, "spark-submit")


def _read_options(words: Iterator[str]) -> tuple[dict[str, str], dict[str, str], str]:
    """Consume the words up to the application's file. Return the options, the settings and that file."""
    options: dict[str, str] = {}
    settings: dict[str, str] = {}
    for word in words:
        if not word.startswith(_DASHES):
            return options, settings, word
        if word in _SWITCHES:
            continue
        option, equals, value = word.partition("=")
        if option not in _WITH_VALUE:
            raise InvalidInput(
                f"{option!r:.80} is not an option of spark-submit that starts an application. "
                "Check its spelling and its hyphens, or put it after the application's file."
            )
        value = value if equals else next(words, "")
        if value in _WITH_VALUE or (not value and option in _KEYS):
            raise InvalidInput(f"{option} has no value. Write one after it.")
        if option in ("--conf", "-c"):
            key, equals, setting = value.partition("=")
            if not equals or not key.isascii():
                raise InvalidInput(
                    f"--conf {value!r:.80} is not a setting. Write KEY=VALUE, in plain quotes."
                )
            settings[key] = setting
        else:
            options[option] = value
    raise InvalidInput(
        "the command names no application. Add its file, and end each line but the last with a backslash."
    )
