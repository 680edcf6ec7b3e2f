# Bash completion for pzfs. It needs nothing from the bash-completion package but loading.

# _pzfs_offer WORD COMPGEN-ARGUMENT...: adds the matches for WORD, each behind $prefix.
_pzfs_offer() {
    local word=$1
    shift
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -P "${prefix:-}" "$@" -- "$word")
}

# _pzfs_paths WORD -f|-d
_pzfs_paths() {
    compopt -o filenames 2>/dev/null
    _pzfs_offer "${1//\\/}" "$2"
}

# Readline breaks words at "=" but not at ",", so what it replaces starts after the last "=".
_pzfs_option() {
    local option=${1##*,} prefix=
    local value=${option#*=}
    case $option in
    backend=*) _pzfs_offer "$value" -W 'auto cpu cuda' ;;
    missing=*) _pzfs_offer "$value" -W 'error fill' ;;
    gid=*) _pzfs_offer "$value" -g ;;
    plugin_path=* | allow_path=*) _pzfs_paths "$value" -d ;;
    views=*)
        prefix=${value%"${value##*+}"}
        _pzfs_offer "${value##*+}" -W 'tif tiff btf frames npy mhd mrc sgy rsf csv'
        ;;
    *=*) ;;
    *)
        prefix=${1%"$option"}
        prefix=${prefix##*=}
        _pzfs_offer "$option" -W 'cache_size= threads= backend= plugin_path= allow_path= missing=
            views= allow_other gid= umask= direct_io auto_unmount'
        ;;
    esac
    compopt -o nospace 2>/dev/null
}

# _pzfs_tree_path WORD [files]: paths on disk, and once they have entered a file, its datasets.
# With "files", each is offered as its .raw, or as its .json if it has no .raw that can be read.
_pzfs_tree_path() {
    local typed=${1//\\/} file row path
    local named='^\{"path": "(([^"\\]|\\u[^dD])*)"' # escapes that printf can undo
    for ((file = ${#typed}; file > 0; file--)); do
        [[ ${typed:file:1} == / && -f ${typed:0:file} ]] && break
    done
    _pzfs_paths "$typed" -f
    ((file > 0)) || return 0
    while read -r row; do
        [[ $row =~ $named && $row == *'"dtype": '* ]] || continue
        printf -v path %b "${BASH_REMATCH[1]}"
        case ${2:-}:$row in
        :*) ;;
        *'"error": "'* | *'"raw_form": false'*) path+=.json ;;
        *) path+=.raw ;;
        esac
        [[ $path == "$typed"* ]] && COMPREPLY+=("$path")
    done < <("${COMP_WORDS[0]}" ls --json -- "${typed:0:file}" 2>/dev/null)
}

_pzfs() {
    local line=${COMP_LINE:0:COMP_POINT} words
    # shellcheck disable=SC2162  # a backslash keeps a space inside its word
    read -a words <<<"$line"
    [[ $line == *[^\\]' ' ]] && words+=('')
    local word=${words[-1]} previous=${words[-2]} command=${words[1]}
    ((${#words[@]} > 2)) || command=
    COMPREPLY=()

    if [[ $command == run && " ${words[*]:0:${#words[@]}-1} " == *' -- '* ]]; then
        if [[ $previous == -- ]]; then _pzfs_offer "$word" -c; else _pzfs_paths "$word" -f; fi
        return 0
    fi
    case $previous in
    -o | --options) _pzfs_option "$word" ;;
    --codec) _pzfs_offer "$word" -W 'lc mans-p mans-r pfpl zstd gzip' ;;
    --dtype) _pzfs_offer "$word" -W '{u,}int{8,16,32,64} float{16,32,64}' ;;
    --shape | --chunks | --dataset | --error-bound) ;;
    -u | --unmount)
        compopt -o filenames 2>/dev/null
        local IFS=$'\n'
        _pzfs_offer "$word" -W "$(findmnt -ln -t fuse.pzfs -o TARGET)"
        ((${#COMPREPLY[@]})) || _pzfs_paths "$word" -d
        ;;
    *)
        case $command:$word in
        ls:-*) _pzfs_offer "$word" -W '--json --options --help' ;;
        cat:-* | check:-* | run:-*) _pzfs_offer "$word" -W '--options --help' ;;
        pack:-*)
            _pzfs_offer "$word" -W '--shape --dtype --codec --delta --chunks --dataset
                --error-bound --force --help'
            ;;
        *:-*) _pzfs_offer "$word" -W '--foreground --unmount --options --help --version' ;;
        cat:*) _pzfs_tree_path "$word" files ;;
        ls:* | check:*) _pzfs_tree_path "$word" ;;
        :*) _pzfs_offer "$word" -W 'ls cat check run pack' && _pzfs_paths "$word" -f ;;
        *) _pzfs_paths "$word" -f ;;
        esac
        ;;
    esac
    return 0
}

complete -F _pzfs pzfs
